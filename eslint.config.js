import js from "@eslint/js";

// The type check knows the browser's globals, so it is the one to report unknown names.
export default [js.configs.recommended, { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error" } }];
