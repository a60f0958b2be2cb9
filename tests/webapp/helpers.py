import base64
import html
import json
import re
from urllib.parse import urlsplit

import numpy as np


def grids(answer, role=""):
    """What the figures of a page, or of a part, are given to draw, by key."""
    assert answer.status_code == 200, problem(answer)
    pattern = rf'<figure class="array" data-key="[^"]*" data-role="{role}">.*?json">(.*?)</script>'
    return {each["key"]: each for each in map(json.loads, re.findall(pattern, answer.text, re.S))}


def values(grid):
    return np.frombuffer(base64.b64decode(grid["values"])).reshape(grid["extent"])


def arrays(answer, role=""):
    return {key: values(grid) for key, grid in grids(answer, role).items()}


def problem(answer):
    if answer.headers["content-type"] == "application/json":
        return answer.json()["detail"]
    return html.unescape(re.search(r'class="problem" role="alert">(.*?)</p>', answer.text, re.S)[1])


def part(client, url, name):
    """A part of the page at `url`, such as its check."""
    link = urlsplit(url)
    return client.get(f"{link.path}/{name}?{link.query}")


def ask(client, url, route, **more):
    """One of the JSON routes of the page at `url`."""
    link = urlsplit(url)
    query = "&".join([link.query, *(f"{key}={value}" for key, value in more.items())])
    return client.get(f"{link.path.replace('/layers/', '/api/page/')}/{route}?{query}")


def upload(client, body, layer="Tanh", into="x", query="input=random"):
    return client.post(f"/api/page/{layer}/arrays/{into}?{query}", content=body)


def uploaded(client, *arguments, **keywords):
    """The URL of the page that an upload leads to."""
    answer = upload(client, *arguments, **keywords)
    assert answer.status_code == 200, answer.text
    return answer.json()["url"]


def case_bytes(case, folder):
    case.save(folder / "case.safetensors")
    return (folder / "case.safetensors").read_bytes()
