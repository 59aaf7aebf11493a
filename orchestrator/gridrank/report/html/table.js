// A sortable table that draws a long list in pages.

const FIRST_PAGE = 100;
const DENSE_COLUMNS = 14;

/** For each table's frame: its {label, columns, kind}, and `rows()` in their present order. */
const tables = new WeakMap();

/**
 * A column has a `title` and `cell(row)`. It may have `key(row)` to sort by, `sign` (1 if higher
 * keys come first), `sub` and `hint` for its heading, a `class`, `attributes(row)` for cells, and
 * the `fields` that it becomes in a file. The order and the paging are in the address, under keys
 * that start with `scope`.
 */
function table(label, columns, rows, { kind = "", scope = "" } = {}) {
  if (!rows.length) return html("p", { class: "empty" }, "Nothing matches the filter.");
  const body = html("tbody", { onkeydown: moveAmongCells });
  const more = html("p", { class: "more" });
  const [sortKey, reverseKey, rowsKey] = ["sort", "reverse", "rows"].map((key) => scope + key);
  // A condition may be named as one of our own columns is.
  const ids = columns.map(({ title }, at) =>
    columns.slice(0, at).some((other) => other.title === title) ? `${title} #${at}` : title,
  );

  const heads = columns.map((column, at) =>
    headingCell(column, () => {
      const reverse = place.get(sortKey) === ids[at] && !place.has(reverseKey);
      keep({ [sortKey]: ids[at], [reverseKey]: reverse && "1" });
      drawRows();
    }),
  );

  function sorting() {
    const at = ids.indexOf(place.get(sortKey));
    return { at, order: (columns[at]?.sign > 0 ? -1 : 1) * (place.has(reverseKey) ? -1 : 1) };
  }

  function sorted() {
    const { at, order } = sorting();
    const key = columns[at]?.key;
    // An undefined score is neither best nor worst, so it is last in both orders.
    const compare = (a, b) =>
      a == null || b == null
        ? (a == null) - (b == null)
        : order * (typeof a === "string" ? natural(a, b) : a - b);
    return key ? [...rows].sort((a, b) => compare(key(a), key(b))) : rows;
  }

  function showAll() {
    keep({ [rowsKey]: "all" });
    drawRows();
    body.rows[FIRST_PAGE].querySelector("button")?.focus({ preventScroll: true });
  }

  function drawRows() {
    const { at, order } = sorting();
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[at]?.setAttribute("aria-sort", order > 0 ? "ascending" : "descending");
    const shown = sorted().slice(0, place.has(rowsKey) ? rows.length : FIRST_PAGE);
    show(body, bodyRows(columns, shown));
    const all = html("button", { onclick: showAll }, `Show all ${count(rows.length, "row")}`);
    show(more, shown.length < rows.length && all);
  }

  drawRows();
  const dense = columns.length > DENSE_COLUMNS ? " dense" : "";
  const head = html("thead", {}, html("tr", {}, heads));
  const region = { class: "scroll", tabindex: 0, role: "region", "aria-label": label };
  const frame = html("div", region, html("table", { class: kind + dense }, head, body));
  tables.set(frame, { label, columns, kind, rows: sorted });
  return [frame, tableMenu(tables.get(frame)), more];
}

function headingCell(column, onclick) {
  const sorts = column.key && onclick;
  const title = sorts ? html("button", { onclick }, breakable(column.title)) : column.title;
  const attributes = { scope: "col", class: column.class, title: column.hint };
  return html("th", attributes, column.heading?.() ?? title, column.sub && small(column.sub));
}

function bodyRows(columns, rows) {
  const cell = (column, row) => {
    const isName = column.class === "name";
    const attributes = { class: column.class, scope: isName && "row", ...column.attributes?.(row) };
    const content = column.cell(row);
    return isName
      ? html("th", attributes, html("div", {}, content))
      : html("td", attributes, content);
  };
  return rows.map((row) => {
    const line = html("tr", {}, ...columns.map((column) => cell(column, row)));
    // One stop of the Tab key for each row of a heat map. The arrow keys reach the rest.
    for (const button of [...line.querySelectorAll(".heat button")].slice(1)) button.tabIndex = -1;
    return line;
  });
}

function moveAmongCells(event) {
  const moves = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  const [move, cell] = [moves[event.key], event.target.closest("td.heat")];
  if (!move || !cell || event.altKey || event.metaKey) return;
  event.preventDefault();
  let [x, y] = [cell.cellIndex, cell.parentElement.sectionRowIndex];
  let next = cell;
  do next = event.currentTarget.rows[(y += move[1])]?.cells[(x += move[0])];
  while (next && !next.matches(".heat:has(button)"));
  next?.querySelector("button").focus();
}

// A field is one column of a file. It holds one value, where a cell may show several.
const textField = (title, value) => ({ title, value, isText: true });
const numberField = (title, value) => ({ title, value, isText: false });
const figureField = (title, value, decimals) =>
  numberField(title, (row) => figure(value(row), decimals));
const intervalFields = (title, interval, decimals) =>
  ["low", "high"].map((end, n) =>
    figureField(`${title} ${end}`, (r) => interval(r)?.[n], decimals),
  );

const textColumn = (title, value, rest = {}) => ({
  title,
  class: "text",
  key: value,
  cell: (row) => value(row) ?? UNDEFINED,
  fields: [textField(title, value)],
  ...rest,
});

const scoreColumn = (suite, title, value, rest = {}) => ({
  title,
  key: value,
  sign: suite.sign,
  cell: (row) => figure(value(row), suite.decimals),
  ...rest,
});

const chosenMark = (title) => html("abbr", { class: "chosen", title }, "★ chosen");

/** `tags` says whether to show them. */
const nameFields = (title, tags) => [
  textField(title, (row) => row.label),
  ...(tags ? [textField("Tags", tagText)] : []),
  textField("Note", (row) => ["chosen", "outdated"].filter((mark) => row[mark]).join(", ")),
];

const modelColumn = (suite, { tags } = {}) => ({
  title: "Model",
  class: "name",
  key: (model) => model.label,
  cell: (model) => [
    html("button", { onclick: () => openRow(model) }, breakable(model.label)),
    model.chosen && chosenMark(suite.selection),
    model.outdated && small("outdated"),
    tags && tagLine(model),
  ],
  fields: nameFields("Model", tags),
});
