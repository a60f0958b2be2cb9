"""The shell around the pages: routes and cookies. Nothing else imports FastAPI."""
