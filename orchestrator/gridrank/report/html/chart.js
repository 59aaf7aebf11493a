// Interval bars and line charts.

/**
 * A column of intervals on one scale, with its axis as the heading. `guide` is a value to mark,
 * and `seeds(row)` gives the values of which a row's is the mean.
 */
function barColumn(rows, value, interval, decimals, options = {}) {
  const { guide, strong = () => true, seeds = () => [] } = options;
  const drawn = (row) => [value(row), ...(interval(row) ?? []), ...seeds(row)];
  const range = padded(extent(rows.flatMap(drawn)), 0.06);
  const share = (at) => (at - range[0]) / (range[1] - range[0]);
  const mark = (kind, at, style) =>
    html("i", { class: kind, style: { left: percent(share(at)), ...style } });
  const marks = ticks(range, 5);
  const labels = marks.map((at) => html("span", { style: { left: percent(share(at)) } }, at));
  return {
    title: html("div", { class: "axis", role: "img", "aria-label": "Scores on a scale" }, labels),
    class: "bars",
    cell(row) {
      const [at, ends] = [value(row), interval(row)];
      if (at == null) return "";
      const title = figure(at, decimals) + (ends ? ` (${span(ends, decimals)})` : "");
      return html(
        "div",
        { class: `bar${strong(row) ? " strong" : ""}`, title, "aria-hidden": "true" },
        guide != null && mark("guide", guide),
        ends && mark("range", ends[0], { width: percent(share(ends[1]) - share(ends[0])) }),
        seeds(row).length > 1 && seeds(row).map((seed) => mark("seed", seed)),
        mark("dot", at),
      );
    },
  };
}

// Each coloured line also has a marker of its own, so that colour is never the only cue.
const MARKERS = [
  "M-3.5,0a3.5,3.5 0 1,0 7,0a3.5,3.5 0 1,0 -7,0",
  "M-3.2,-3.2h6.4v6.4h-6.4z",
  "M0,-4.4L4.2,3.2H-4.2z",
  "M0,-4.6L4.2,0L0,4.6L-4.2,0z",
  "M0,4.4L4.2,-3.2H-4.2z",
  "M-1.4,-4.4h2.8v3h3v2.8h-3v3h-2.8v-3h-3v-2.8h3z",
];
const MOST_LINES = 40;
const MOST_MARKERS = 40;

const marker = (n, x, y) => svg("path", { d: MARKERS[n], transform: `translate(${x},${y})` });

function legend(names, noun) {
  const swatch = (n) =>
    svg(
      "svg",
      { viewBox: "0 0 28 12", class: `series s${n}`, "aria-hidden": "true" },
      svg("path", { class: "line", d: "M0,6H28" }),
      n < MARKERS.length && marker(n, 14, 6),
    );
  const items = names.slice(0, MARKERS.length).map((name, n) => html("li", {}, swatch(n), name));
  const rest = Math.min(names.length, MOST_LINES) - MARKERS.length;
  const of = names.length > MOST_LINES ? `, of ${count(names.length, noun)}` : "";
  if (rest > 0) items.push(html("li", {}, swatch(MARKERS.length), `the next ${rest}${of}`));
  return html("ul", { class: "legend" }, items);
}

/**
 * A line has a `name` and `points` of {x, y, interval, chosen, title, open}. An undefined y breaks
 * it. Lines with one `pen` share a colour.
 * `xTicks` are [value, text] pairs. Only the first lines get a colour and a band.
 */
function lineChart({ label, lines, xTicks, xTitle, xRange, yRange, width, height }) {
  const [left, right, top, bottom] = [46, width - 12, 10, height - 38];
  const scale =
    ([low, high], from, to) =>
    (value) =>
      Number((from + ((value - low) / (high - low)) * (to - from)).toFixed(1));
  const [xs, ys] = [padded(xRange, 0.03), padded(yRange, 0.05)];
  const [x, y] = [scale(xs, left, right), scale(ys, bottom, top)];

  function series({ name, points, pen }, position) {
    const n = pen ?? position;
    const coloured = n < MARKERS.length;
    const known = points.filter((point) => point.y != null);
    const path = points.map((point, at) =>
      point.y == null ? "" : `${points[at - 1]?.y == null ? "M" : "L"}${x(point.x)},${y(point.y)}`,
    );
    const sure = known.filter((point) => point.interval);
    const edge = (end) => sure.map((point) => `${x(point.x)},${y(point.interval[end])}`);
    const band = [...edge(0), ...edge(1).reverse()].join(" ");
    const every = Math.ceil(known.length / MOST_MARKERS);
    const dot = (point, at) =>
      svg(
        "g",
        { class: point.open ? "point opens" : "point", onclick: point.open },
        svg("title", {}, point.title),
        svg("circle", { cx: x(point.x), cy: y(point.y), r: 7 }),
        point.chosen && svg("circle", { class: "ring", cx: x(point.x), cy: y(point.y), r: 8 }),
        at % every === 0 && marker(n, x(point.x), y(point.y)),
      );
    return svg(
      "g",
      { class: `series s${Math.min(n, MARKERS.length)}` },
      coloured && band && svg("polygon", { points: band }),
      svg("path", { class: "line", d: path.join("") }, svg("title", {}, name)),
      coloured && known.map(dot),
    );
  }

  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    ticks(ys, height / 32).map((at) => [
      svg("path", { class: "rule", d: `M${left},${y(at)}H${right}` }),
      svg("text", { x: left - 7, y: y(at) + 4, "text-anchor": "end" }, at),
    ]),
    xTicks.map(([at, text]) => svg("text", { x: x(at), y: bottom + 16 }, text)),
    svg("text", { x: (left + right) / 2, y: height - 4 }, xTitle),
    lines.slice(0, MOST_LINES).map(series).reverse(),
  );
}
