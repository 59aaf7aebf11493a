// Paper cannot scroll. So each table is printed with all its rows, in parts that fit the page.

/** In CSS pixels: what A4 and Letter leave between their usual margins. */
const PAPER_WIDTH = 680;

function printedTable(columns, rows, kind) {
  const head = html("thead", {}, html("tr", {}, ...columns.map((column) => headingCell(column))));
  return html("table", { class: kind }, head, html("tbody", {}, bodyRows(columns, rows)));
}

/** Each part after the first starts with the names again. */
function partsThatFit(columns, widths) {
  const names = columns.filter((column) => column.class === "name");
  const width = (part) => sum(part.map((column) => widths[columns.indexOf(column)]));
  const parts = [[]];
  for (const column of columns) {
    const isFull = width([...parts.at(-1), column]) > PAPER_WIDTH + 1;
    if (isFull && parts.at(-1).length > names.length) parts.push([...names]);
    if (!parts.at(-1).includes(column)) parts.at(-1).push(column);
  }
  return parts;
}

function addPrintedTables() {
  removePrintedTables();
  for (const frame of document.querySelectorAll(".scroll")) {
    const { kind, ...shown } = tables.get(frame);
    const [columns, rows] = [shown.columns.filter((c) => c.class !== "tick"), shown.rows()];
    const whole = printedTable(columns, rows, kind);
    const holder = html("div", { class: "printed", style: { width: `${PAPER_WIDTH}px` } }, whole);
    frame.after(holder);
    const widths = [...whole.rows[0].cells].map((cell) => cell.getBoundingClientRect().width);
    const parts = partsThatFit(columns, widths).map((part) => printedTable(part, rows, kind));
    show(holder, parts).style.width = "";
  }
}

function removePrintedTables() {
  for (const holder of document.querySelectorAll(".printed")) holder.remove();
}
