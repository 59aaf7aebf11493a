// Charts as SVG files. They stand alone, so every colour is spelt out, in the theme that is shown.

const SVG_FORMAT = { extension: "svg", type: "image/svg+xml" };
const FONT = "Helvetica, Arial, sans-serif";
const [MARGIN, LINE_HEIGHT, ROW_HEIGHT, BAR_WIDTH] = [14, 18, 26, 260];

let brush = null;
const canvas = () => (brush ??= html("canvas").getContext("2d", { willReadFrequently: true }));

function textWidth(text, weight = "normal") {
  canvas().font = `${weight} 12px ${FONT}`;
  // Another program may choose a wider font.
  return Math.ceil(1.08 * canvas().measureText(text).width);
}

/** A function from any CSS colour to `#rrggbb`, which is all that some programs read. */
function palette() {
  const known = new Map();
  function spelt(colour) {
    const probe = document.body.appendChild(html("i", { style: { color: colour } }));
    canvas().fillStyle = getComputedStyle(probe).color;
    probe.remove();
    canvas().fillRect(0, 0, 1, 1);
    const channels = [...canvas().getImageData(0, 0, 1, 1).data].slice(0, 3);
    return `#${channels.map((value) => value.toString(16).padStart(2, "0")).join("")}`;
  }
  return (colour) => known.get(colour) ?? known.set(colour, spelt(colour)).get(colour);
}

/** The `parts` are drawn under the lines of the `caption`. */
function svgFile(caption, parts, width, height, paint) {
  const suite = current().suite;
  const lines = [suite && `${suite.reference}: ${suite.summary}`, ...caption].filter(Boolean);
  const top = MARGIN + LINE_HEIGHT * lines.length;
  const size = {
    width: Math.max(width, ...lines.map((line) => textWidth(line))) + 2 * MARGIN,
    height: top + height + MARGIN,
  };
  const look = { "font-family": FONT, "font-size": 12, fill: paint("var(--ink)") };
  const drawing = svg(
    "svg",
    { ...size, viewBox: `0 0 ${size.width} ${size.height}`, ...look },
    svg("rect", { ...size, fill: paint("var(--surface)") }),
    lines.map((line, n) => svg("text", { x: MARGIN, y: MARGIN + 10 + LINE_HEIGHT * n }, line)),
    svg("g", { transform: `translate(${MARGIN},${top})` }, parts),
  );
  return `<?xml version="1.0" encoding="UTF-8"?>\n${new XMLSerializer().serializeToString(drawing)}\n`;
}

/** A copy of a part of a chart, with what the style sheet gave it as attributes. */
function painted(element, paint) {
  if (element.matches("title")) return element.cloneNode(true);
  if (element.matches(".point circle:not(.ring)")) return null; // only for the pointer
  const style = getComputedStyle(element);
  if (element.matches("svg, g")) {
    return svg(
      "g",
      {},
      [...element.children].map((child) => painted(child, paint)),
    );
  }
  const colour = (value) =>
    value === "none" ? value : paint(value.toLowerCase() === "currentcolor" ? style.color : value);
  const copy = element.cloneNode(true);
  copy.removeAttribute("class");
  const look = element.matches("text")
    ? { "font-size": parseFloat(style.fontSize), "text-anchor": style.textAnchor }
    : {
        stroke: colour(style.stroke),
        "stroke-width": parseFloat(style.strokeWidth),
        "stroke-linecap": style.strokeLinecap,
        opacity: style.opacity,
      };
  return fill(copy, { fill: colour(style.fill), ...look }, []);
}

function chartDrawing(chart, key) {
  const [paint, { width, height }] = [palette(), chart.viewBox.baseVal];
  const names = [...key.children].map((item) => item.textContent);
  const items = [...key.children].map((item, n) =>
    svg(
      "g",
      { transform: `translate(0,${height + 6 + LINE_HEIGHT * n})` },
      painted(item.querySelector("svg"), paint),
      svg("text", { x: 34, y: 10 }, names[n]),
    ),
  );
  const widest = Math.max(width, ...names.map((name) => 34 + textWidth(name)));
  const [parts, caption] = [[painted(chart, paint), items], [chart.getAttribute("aria-label")]];
  return svgFile(caption, parts, widest, height + 6 + LINE_HEIGHT * items.length, paint);
}

const chartButton = (chart, key) =>
  html(
    "span",
    { class: "export" },
    downloadButton("SVG", chart.getAttribute("aria-label"), SVG_FORMAT, () =>
      chartDrawing(chart, key),
    ),
  );

function barDrawing(column, rows, paint) {
  const { ticks: marks, share, guide, of } = column.bar;
  const x = (value) => Number((12 + share(value) * (BAR_WIDTH - 24)).toFixed(1));
  const line = (value, stroke) =>
    svg("path", {
      d: `M${x(value)},${ROW_HEIGHT}v${ROW_HEIGHT * rows.length}`,
      stroke: paint(stroke),
    });
  const bars = rows.map((row, n) => {
    const { value, interval, seeds, strong } = of(row);
    const [y, colour] = [ROW_HEIGHT * (n + 1.5), paint(strong ? "var(--accent)" : "var(--muted)")];
    const range = interval && { d: `M${x(interval[0])},${y}H${x(interval[1])}`, "stroke-width": 6 };
    const dot = { r: 4, "stroke-width": 2, fill: strong ? colour : paint("var(--surface)") };
    return [
      range && svg("path", { ...range, stroke: colour, opacity: 0.4 }),
      seeds.map((seed) => svg("circle", { cx: x(seed), cy: y + 9, r: 2, fill: colour })),
      value != null && svg("circle", { cx: x(value), cy: y, stroke: colour, ...dot }),
    ];
  });
  const axis = marks.map((at) => svg("text", { x: x(at), y: 17, "text-anchor": "middle" }, at));
  const rules = marks.map((at) => line(at, "var(--line)"));
  return {
    width: BAR_WIDTH,
    parts: [axis, rules, guide != null && line(guide, "var(--faint)"), bars],
  };
}

function cellsDrawing(column, rows, paint) {
  const title = column.sub ? `${column.title} (${column.sub})` : column.title;
  const texts = [title, ...rows.map((row) => plainText(column.cell(row)))];
  const width =
    texts.reduce((most, text) => Math.max(most, textWidth(text)), textWidth(title, "bold")) + 16;
  const isLeft = ["name", "text", "pair"].includes(column.class);
  const [x, anchor] = isLeft
    ? [8, "start"]
    : column.class === "heat"
      ? [width / 2, "middle"]
      : [width - 8, "end"];
  const shades = rows.map((row, n) => {
    const { style, class: kinds } = column.attributes?.(row) ?? {};
    const box = { x: 1, y: ROW_HEIGHT * (n + 1) + 1, width: width - 2, height: ROW_HEIGHT - 2 };
    const stroke = kinds?.includes("marked") && paint("var(--ink)");
    return (
      style && svg("rect", { ...box, fill: paint(style.background), stroke, "stroke-width": 1.5 })
    );
  });
  const words = texts.map((text, n) =>
    svg(
      "text",
      { x, y: ROW_HEIGHT * n + 17, "text-anchor": anchor, "font-weight": !n && "bold" },
      text,
    ),
  );
  return { width, parts: [shades, words] };
}

/** A heat map, or a table with interval bars. */
function tableDrawing({ label, columns, rows }) {
  const [paint, all] = [palette(), rows()];
  let left = 0;
  const parts = columns
    .filter((column) => column.class !== "tick")
    .map((column) => {
      const drawn = (column.bar ? barDrawing : cellsDrawing)(column, all, paint);
      const transform = `translate(${left},0)`;
      left += drawn.width;
      return svg("g", { transform }, drawn.parts);
    });
  const keys = new Set(columns.map((column) => column.legend));
  return svgFile([label, ...keys], parts, left, ROW_HEIGHT * (all.length + 1), paint);
}
