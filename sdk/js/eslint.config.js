// `check` runs ESLint at the root of the repository, so these patterns start there.

import js from "@eslint/js";

export default [
  { ignores: ["**/.*/", "**/target/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: { console: "readonly", TextEncoder: "readonly" } },
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
  { files: ["sdk/js/build.js"], languageOptions: { globals: { URL: "readonly" } } },
  // tsc checks the browser's globals there.
  { files: ["host/ui/**"], rules: { "no-undef": "off" } },
];
