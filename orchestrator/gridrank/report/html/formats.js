// A table as CSV, Markdown or LaTeX. Users' text stays text, by the rules of `report/escaping.py`.
// A sheet is {fields, rows}. A field is {title, isText}, and a cell a string or null.

const LATEX_PAGE_ROWS = 40;
const LATEX_SIGNS = {
  "\\": "\\textbackslash{}",
  "~": "\\textasciitilde{}",
  "^": "\\textasciicircum{}",
  "<": "\\textless{}",
  ">": "\\textgreater{}",
  "|": "\\textbar{}",
  "[": "{[}",
  "]": "{]}",
  "*": "{*}",
  "`": "\\textasciigrave{}",
  "±": "$\\pm$",
  "†": "$^\\dagger$",
};

const oneLine = (text) => text.trim().replace(/\s+/g, " ");

const markdownText = (text) =>
  oneLine(text)
    .replaceAll("&", "&amp;")
    .replaceAll("<", "&lt;")
    .replaceAll(">", "&gt;")
    .replace(/[\\`*[\]|~$]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])/gu, "\\$&");

const latexText = (text) =>
  oneLine(text)
    .replace(/[&%$#_{}\\~^<>|[\]*`±†]/g, (sign) => LATEX_SIGNS[sign] ?? `\\${sign}`)
    .replace(/([-,'])(?=\1)/g, "$1{}");

/** For a spreadsheet, which would run text that starts as a formula does. */
function notAFormula(cell, isText) {
  const isNumber = !isText && /^[-+]?\d+(\.\d+)?(e[-+]?\d+)?%?$/.test(cell);
  return !isNumber && /^(\s*[=+\-@]|[\t\r])/.test(cell) ? `'${cell}` : cell;
}

const spreadsheetRows = ({ fields, rows }) => [
  fields.map(({ title }) => notAFormula(title, true)),
  ...rows.map((row) => row.map((cell, at) => notAFormula(cell ?? "", fields[at].isText))),
];

function separated(rows, separator) {
  const needsQuotes = (cell) => cell.includes(separator) || /["\n\r]/.test(cell);
  const quoted = (cell) => (needsQuotes(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  return rows.map((row) => `${row.map(quoted).join(separator)}\n`).join("");
}

const escapedRows = ({ fields, rows }, escape) =>
  [fields.map(({ title }) => title), ...rows].map((row) => row.map((cell) => escape(cell ?? "-")));

function asMarkdown(sheet) {
  const [head, ...body] = escapedRows(sheet, markdownText).map((row) => `| ${row.join(" | ")} |`);
  const rule = `|${sheet.fields.map(({ isText }) => (isText ? ":--" : "--:")).join("|")}|`;
  return [head, rule, ...body, ""].join("\n");
}

function asLatex(sheet) {
  const [head, ...body] = escapedRows(sheet, latexText).map((row) => `${row.join(" & ")} \\\\`);
  const isLong = body.length > LATEX_PAGE_ROWS;
  const environment = isLong ? "longtable" : "tabular";
  return [
    `% Needs \\usepackage{booktabs${isLong ? ",longtable" : ""}}`,
    `\\begin{${environment}}{${sheet.fields.map(({ isText }) => (isText ? "l" : "r")).join("")}}`,
    ...["\\toprule", head, "\\midrule", ...(isLong ? ["\\endhead"] : []), ...body, "\\bottomrule"],
    `\\end{${environment}}\n`,
  ].join("\n");
}

const asCsv = (sheet) => separated(spreadsheetRows(sheet), ",");

const TABLE_FORMATS = [
  { name: "CSV", extension: "csv", type: "text/csv", write: asCsv },
  { name: "Markdown", extension: "md", type: "text/markdown", write: asMarkdown },
  { name: "LaTeX", extension: "tex", type: "application/x-tex", write: asLatex },
];
