// Take a table out of the page: from the menu under it, or by selecting it and copying.

/** A cell's content on one line, with its small print in brackets. */
function plainText(content) {
  const holder = html("span", {}, content);
  for (const part of holder.querySelectorAll("small, .condition, .chosen")) part.before(" ");
  for (const part of holder.querySelectorAll("small"))
    if (!part.textContent.startsWith("±")) part.textContent = `(${part.textContent})`;
  return oneLine(holder.textContent);
}

/** A field that is empty in every row is left out, unless it is its column's first. */
function sheetOf(columns, rows) {
  const filled = columns.flatMap((column) => {
    const fields = column.fields ?? [
      numberField(column.title, (row) => plainText(column.cell(row))),
    ];
    const cell = (field, row) => {
      const text = `${field.value(row) ?? ""}`;
      if (field.isText) return text || null;
      return text && text !== UNDEFINED ? text.replaceAll("−", "-") : null;
    };
    return fields
      .map((field) => ({ ...field, cells: rows.map((row) => cell(field, row)) }))
      .filter(({ cells }, n) => n === 0 || cells.some(Boolean));
  });
  return { fields: filled, rows: rows.map((_, n) => filled.map(({ cells }) => cells[n])) };
}

/** It gives every row that passes the filter, in the table's order. */
function tableMenu(shown) {
  const { label, columns, rows } = shown;
  const written = (format) => () => format.write(sheetOf(columns, rows()));
  const copies = TABLE_FORMATS.map((f) => copyButton(f.name, `Copy ${f.name}`, written(f)));
  const files = TABLE_FORMATS.map((f) => downloadButton(f.name, label, f, written(f)));
  const isChart = columns.some((column) => column.bar || column.class === "heat");
  const chart = isChart && downloadButton("SVG", label, SVG_FORMAT, () => tableDrawing(shown));
  return html(
    "details",
    { class: "export" },
    html("summary", {}, "Copy or download"),
    html("p", {}, html("span", {}, "Copy"), copies),
    html("p", {}, html("span", {}, "Download"), files, chart),
  );
}

/** The cells of a table that the range touches, as lines. Null unless there are several. */
function selectedLines(frame, range) {
  const grid = frame.querySelector("table");
  const touched = (parent) => [...parent.children].filter((part) => range.intersectsNode(part));
  const lines = [...touched(grid.tHead), ...touched(grid.tBodies[0])];
  if (sum(lines.map((line) => touched(line).length)) < 2) return null;
  const { columns, rows } = tables.get(frame);
  const taken = lines.length > 1 ? columns : touched(lines[0]).map((td) => columns[td.cellIndex]);
  const shown = rows().slice(0, grid.tBodies[0].rows.length);
  const all = spreadsheetRows(sheetOf(taken, shown));
  return lines.map((line) => all[line.rowIndex]);
}

/** The browser would break a line at each interval, tag and tick of an axis. */
function copyTables(event) {
  const selection = getSelection();
  if (selection.isCollapsed || event.target.matches?.("input[type=search]")) return;
  const range = selection.getRangeAt(0).cloneRange();
  const frames = [...document.querySelectorAll(".scroll")].filter((f) => range.intersectsNode(f));
  const found = frames.map((frame) => [frame, selectedLines(frame, range)]).filter(([, l]) => l);
  if (!found.length) return;
  const [plain, rich, rest] = [[], html("div"), range.cloneRange()];
  const select = (part) => {
    selection.removeAllRanges();
    selection.addRange(part);
  };
  const addText = (part) => {
    select(part);
    const text = selection.toString().trim();
    if (!text) return;
    plain.push(`${text}\n`);
    fill(
      rich,
      {},
      text.split(/\n+/).map((line) => html("p", {}, line)),
    );
  };
  for (const [frame, lines] of found) {
    const before = rest.cloneRange();
    before.setEndBefore(frame);
    addText(before);
    rest.setStartAfter(frame);
    plain.push(separated(lines, "\t"));
    const row = (cells) => html("tr", {}, ...cells.map((cell) => html("td", {}, cell)));
    rich.append(html("table", {}, lines.map(row)));
  }
  addText(rest);
  select(range);
  event.clipboardData.setData("text/plain", plain.join(""));
  event.clipboardData.setData("text/html", rich.innerHTML);
  event.preventDefault();
}
