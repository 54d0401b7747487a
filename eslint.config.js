import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["*/", "!vol_assets/"] },
  js.configs.recommended,
  {
    files: ["vol_assets/**/*.js"],
    languageOptions: { globals: { ...globals.browser, Plotly: "readonly" } },
    rules: {
      eqeqeq: "error",
      "no-var": "error",
      "prefer-const": "error",
      // Stored text enters a page as text nodes, never as markup.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
    },
  },
];
