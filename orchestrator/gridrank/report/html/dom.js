// Elements and figures. Strings only ever become text nodes, so no name can be markup.

const data = JSON.parse(document.getElementById("data").textContent);
const UNDEFINED = "–";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // The content security policy refuses a style attribute, but not this.
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function show(parent, ...children) {
  parent.replaceChildren();
  return fill(parent, {}, children);
}

const note = (...children) => html("p", { class: "note" }, children);
const small = (...children) => html("small", {}, children);
/** Code in which no line ends within a flag, where it would read as a dash and a word. */
function code(text) {
  const parts = text.split(/(?<!\S)(--[a-z-]{1,20})(?!\S)/);
  return html(
    "code",
    {},
    parts.map((part, n) => (n % 2 ? html("span", { class: "flag" }, part) : part)),
  );
}

/** Text in which backticks mark code. */
const coded = (text) => text.split("`").map((part, n) => (n % 2 ? code(part) : part));
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const percent = (share) => `${(100 * share).toFixed(2)}%`;
const defined = (values) => values.filter((value) => value != null);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const natural = new Intl.Collator("en", { numeric: true }).compare;

/** A name that may wrap after its separators, rather than within a word or `epoch_4`. */
const breakable = (name) =>
  name.split(/(?<=\/|[^/.][_.](?=\p{L}))/u).map((part, n) => [n > 0 && html("wbr"), part]);

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of defined(values)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return low <= high ? [low, high] : [0, 1];
}

function figure(value, decimals) {
  if (value == null) return UNDEFINED;
  if (Math.abs(value) >= 1e6) return value.toPrecision(3);
  // Python rounds an exact half, such as 0.0625, to even. The page must agree with the terminal.
  const half = Math.abs(value * 2 ** (decimals + 1)) % 2 === 1;
  const scale = 10 ** decimals;
  const text = (half ? (2 * Math.round((value * scale) / 2)) / scale : value).toFixed(decimals);
  return Number(text) === 0 ? text.replace("-", "") : text.replace("-", "−");
}

function signed(value, decimals) {
  const text = figure(value, decimals);
  return value > 0 && Number(text) > 0 ? `+${text}` : text;
}

const span = (interval, decimals) =>
  interval ? interval.map((end) => figure(end, decimals)).join(" to ") : UNDEFINED;

/** Round values within the range, about `most` of them. */
function ticks([low, high], most, least = 0) {
  const rough = Math.max((high - low) / most, least);
  if (!(rough > 0)) return [low];
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.ceil(low / step);
  const length = Math.max(0, Math.floor(high / step) - first + 1);
  return Array.from({ length }, (_, n) => Number(((first + n) * step).toPrecision(12)));
}

function padded([low, high], share) {
  const margin = (high - low) * share || Math.abs(high) * share || share;
  return [low - margin, high + margin];
}

const median = (values) => {
  const sorted = [...values].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
};

/** A button that looks like a link. */
const link = (content, onclick, title) =>
  html("button", { class: "link", onclick, title }, content);

/** The items as "a, b and c". */
const listed = (items) =>
  items.map((item, n) => [n > 0 && (n < items.length - 1 ? ", " : " and "), item]);
