// Interval bars and line charts.

/**
 * A column of intervals on one scale, with its axis as the heading. `guide` is a value to mark,
 * and `seeds(row)` gives the values of which a row's is the mean.
 */
function barColumn(rows, value, interval, decimals, options = {}) {
  const { guide, sub, strong = () => true, seeds = () => [] } = options;
  const drawn = (row) => [value(row), ...(interval(row) ?? []), ...seeds(row)];
  const range = padded(extent([guide, ...rows.flatMap(drawn)]), 0.06);
  const share = (at) => (at - range[0]) / (range[1] - range[0]);
  const mark = (kind, at, style) =>
    html("i", { class: kind, style: { left: percent(share(at)), ...style } });
  const marks = ticks(range, 5);
  const label = (at) => html("span", { style: { left: percent(share(at)) } }, at);
  const of = (row) => ({
    value: value(row),
    interval: interval(row),
    seeds: seeds(row).length > 1 ? defined(seeds(row)) : [],
    strong: strong(row),
  });
  return {
    title: "Scores on a scale",
    heading: () =>
      html(
        "div",
        { class: "axis", role: "img", "aria-label": "Scores on a scale" },
        marks.map(label),
      ),
    sub,
    class: "bars",
    fields: [],
    legend: `The dots show ${sub ?? "the scores"}, and any bars their 95% intervals.`,
    bar: { ticks: marks, share, guide, of },
    cell(row) {
      const { value: at, interval: ends, ...own } = of(row);
      if (at == null) return "";
      const title = figure(at, decimals) + (ends ? ` (${span(ends, decimals)})` : "");
      return html(
        "div",
        { class: `bar${own.strong ? " strong" : ""}`, title, "aria-hidden": "true" },
        guide != null && mark("guide", guide),
        ends && mark("range", ends[0], { width: percent(share(ends[1]) - share(ends[0])) }),
        own.seeds.map((seed) => mark("seed", seed)),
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

const cross = (x, y) => svg("path", { class: "cross", d: `M${x - 4},${y - 4}l8,8m0,-8l-8,8` });

/** The runs of neighbours that pass the test. */
function stretches(points, passes) {
  const found = [[]];
  for (const point of points) {
    if (passes(point)) found.at(-1).push(point);
    else found.push([]);
  }
  return found.filter((stretch) => stretch.length);
}

function legend(names, noun, { gaps } = {}) {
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
  const gap = svg(
    "svg",
    { viewBox: "0 0 28 12", class: "series s5", "aria-hidden": "true" },
    cross(14, 6),
  );
  if (gaps) items.push(html("li", {}, gap, "not ranked"));
  return html("ul", { class: "legend" }, items);
}

/**
 * A line has a `name` and `points` of {x, y, interval, chosen, title, open}. An undefined y breaks
 * it, and a point that is a `gap` also gets a cross on the axis. Lines with one `pen` share a colour.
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
    const parts = stretches(points, (point) => point.y != null);
    const known = parts.flat();
    // `h0` gives a point between two gaps a line of its own, which its round ends make a dot.
    const path = parts.map((part) => `M${part.map((p) => `${x(p.x)},${y(p.y)}`).join("L")}h0`);
    const band = (sure) => {
      const edge = (end) => sure.map((point) => `${x(point.x)},${y(point.interval[end])}`);
      return svg("polygon", { points: [...edge(0), ...edge(1).reverse()].join(" ") });
    };
    const every = Math.ceil(known.length / MOST_MARKERS);
    const ends = new Set(parts.flatMap((part) => [part[0], part.at(-1)]));
    const target = (point, level, ...marks) =>
      svg(
        "g",
        { class: point.open ? "point opens" : "point", onclick: point.open },
        svg("title", {}, point.title),
        svg("circle", { cx: x(point.x), cy: level, r: 7 }),
        marks,
      );
    const dot = (point, at) =>
      target(
        point,
        y(point.y),
        point.chosen && svg("circle", { class: "ring", cx: x(point.x), cy: y(point.y), r: 8 }),
        (at % every === 0 || ends.has(point)) && marker(n, x(point.x), y(point.y)),
      );
    return svg(
      "g",
      { class: `series s${Math.min(n, MARKERS.length)}` },
      coloured && stretches(points, (point) => point.y != null && point.interval).map(band),
      svg("path", { class: "line", d: path.join("") }, svg("title", {}, name)),
      coloured && known.map(dot),
      coloured &&
        points.map((point) => point.gap && target(point, bottom, cross(x(point.x), bottom))),
    );
  }

  // A label that would run into the last is left out. Its point still has a title.
  let free = -Infinity;
  const spaced = xTicks.filter(([at, text]) => {
    const half = 3.5 * text.length + 2;
    if (x(at) - half < free) return false;
    free = x(at) + half;
    return true;
  });

  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    ticks(ys, height / 32).map((at) => [
      svg("path", { class: "rule", d: `M${left},${y(at)}H${right}` }),
      svg("text", { x: left - 7, y: y(at) + 4, "text-anchor": "end" }, at),
    ]),
    spaced.map(([at, text]) => svg("text", { x: x(at), y: bottom + 17 }, text)),
    svg("text", { x: (left + right) / 2, y: height - 4 }, xTitle),
    lines.slice(0, MOST_LINES).map(series).reverse(),
  );
}
