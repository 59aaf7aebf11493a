// A sortable table that draws a long list in pages.

const FIRST_PAGE = 100;
const DENSE_COLUMNS = 14;

/**
 * A column has a `title` and `cell(row)`. It may have `key(row)` to sort by, `sign` (1 if higher
 * keys come first), `sub` and `hint` for its heading, a `class`, and `attributes(row)` for cells.
 * The order and the paging are kept in `memory`.
 */
function table(label, columns, rows, memory = {}, kind = "") {
  const body = html("tbody");
  const more = html("p", { class: "more" });
  const id = (column) => `${column.class} ${column.title}`;

  const heads = columns.map((column) => {
    const onclick = () => {
      memory.reversed = memory.sortedBy === id(column) && !memory.reversed;
      memory.sortedBy = id(column);
      draw();
    };
    const title = column.key ? html("button", { onclick }, breakable(column.title)) : column.title;
    const attributes = { scope: "col", class: column.class, title: column.hint };
    return html("th", attributes, title, column.sub && small(column.sub));
  });

  function sorted() {
    const column = columns.find((own) => own.key && id(own) === memory.sortedBy);
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    if (!column) return rows;
    const order = (column.sign > 0 ? -1 : 1) * (memory.reversed ? -1 : 1);
    const head = heads[columns.indexOf(column)];
    head.setAttribute("aria-sort", order > 0 ? "ascending" : "descending");
    // An undefined score is neither best nor worst, so it is last in both orders.
    const compare = (a, b) =>
      a == null || b == null
        ? (a == null) - (b == null)
        : order * (typeof a === "string" ? natural(a, b) : a - b);
    return [...rows].sort((a, b) => compare(column.key(a), column.key(b)));
  }

  function cell(column, row) {
    const heading = column.class === "name";
    const attributes = {
      class: column.class,
      scope: heading && "row",
      ...column.attributes?.(row),
    };
    const content = column.cell(row);
    return heading
      ? html("th", attributes, html("div", {}, content))
      : html("td", attributes, content);
  }

  function showAll() {
    memory.all = true;
    draw();
    body.rows[FIRST_PAGE].querySelector("button")?.focus({ preventScroll: true });
  }

  function draw() {
    const shown = sorted().slice(0, memory.all ? rows.length : FIRST_PAGE);
    show(
      body,
      shown.map((row) =>
        html(
          "tr",
          {},
          columns.map((column) => cell(column, row)),
        ),
      ),
    );
    const all = html("button", { onclick: showAll }, `Show all ${count(rows.length, "row")}`);
    show(more, shown.length < rows.length && all);
  }

  if (!rows.length) return html("p", { class: "empty" }, "Nothing matches the filter.");
  draw();
  const dense = columns.length > DENSE_COLUMNS ? " dense" : "";
  const grid = html(
    "table",
    { class: kind + dense },
    html("thead", {}, html("tr", {}, heads)),
    body,
  );
  const region = { class: "scroll", tabindex: 0, role: "region", "aria-label": label };
  return [html("div", region, grid), more];
}

const textColumn = (title, value, rest = {}) => ({
  title,
  class: "text",
  key: value,
  cell: (row) => value(row) ?? UNDEFINED,
  ...rest,
});

const scoreColumn = (suite, title, value, rest = {}) => ({
  title,
  key: value,
  sign: suite.sign,
  cell: (row) => figure(value(row), suite.decimals),
  ...rest,
});

const modelColumn = (suite, { tags } = {}) => ({
  title: "Model",
  class: "name",
  key: (model) => model.label,
  cell: (model) => [
    html("button", { onclick: () => openModel(suite, model) }, breakable(model.label)),
    model.chosen && html("abbr", { class: "chosen", title: suite.selection }, "★ chosen"),
    model.outdated && small("outdated"),
    tags && tagLine(model),
  ],
});
