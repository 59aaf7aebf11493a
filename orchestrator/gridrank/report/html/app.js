// The frame of the page: the choice of suite and view, the filter and the theme.

const VIEWS = [
  ["groups", "Groups", groupsView, (suite) => suite.groups.length],
  ["board", "Leaderboard", boardView, (suite) => suite.models.length],
  ["conditions", "Conditions", conditionsView, (s) => s.models.length && s.conditions.length > 1],
  ["training", "Training", trainingView, (suite) => suite.runs.length],
  ["severity", "Severity", severityView, (suite) => suite.severities.length],
  ["classes", "Classes", classesView, (suite) => suite.classes],
  ["slices", "Slices", slicesView, (suite) => suite.slices.length],
  ["stopped", "Stopped", stoppedView, (suite) => suite.stopped.length],
  ["unranked", "Not ranked", unrankedView, (suite) => suite.unranked.length],
  ["provenance", "Provenance", provenanceView, () => true],
].map(([id, title, draw, has]) => ({ id, title, draw, has }));

const heading = html("div", { class: "heading" });
const suiteBar = html("nav", { class: "suites", "aria-label": "Suites" });
const tabs = html("div", { role: "tablist", "aria-label": "Views", onkeydown: moveAmongTabs });
const panel = html("div", { id: "panel" });
const tagged = data.suites.flatMap(({ models }) => models.find(({ tags }) => tags) ?? [])[0];
const filter = html("input", {
  type: "search",
  placeholder: tagged ? `Filter: ${tagsOf(tagged)[0][0].join("=")}` : "Filter models: a, b",
  "aria-label": "Filter models",
  title:
    "Keeps the models that fit any of the comma-separated terms. A term is a part of a label, " +
    "or tags such as recipe=wide seed=0. Shortcut: /",
  oninput: () => go({ filter: filter.value }),
});
const matched = html("span", { class: "note", role: "status" });
const memories = new Map();

// The place is in the address, so that a link or a reload opens the same view.
let place = {};

function go(changes) {
  place = { ...place, ...changes };
  const address = new URLSearchParams(Object.entries(place).filter(([, value]) => value));
  try {
    history.replaceState(null, "", `#${address}`);
  } catch {
    // A sandboxed frame has no address to keep.
  }
  if ("filter" in changes) drawPanel();
  else drawAll();
}

function current() {
  const named = data.suites.find((suite) => suite.reference === place.suite);
  const suite = data.suites.length === 1 ? data.suites[0] : named;
  const views = suite ? VIEWS.filter((view) => view.has(suite)) : [];
  return { suite, views, view: views.find(({ id }) => id === place.view) ?? views[0] };
}

function moveAmongTabs(event) {
  const { views, view } = current();
  const at = views.indexOf(view);
  const to = { ArrowRight: at + 1, ArrowLeft: at - 1, Home: 0, End: -1 }[event.key];
  if (to === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  go({ view: views.at(to % views.length).id });
}

function drawPanel() {
  const { suite, view } = current();
  const key = `${suite?.reference} ${view?.id}`;
  if (!memories.has(key)) memories.set(key, {});
  const matches = matcher(place.filter ?? "");
  const models = suite?.models.filter(matches);
  const context = { matches, memory: memories.get(key), models };
  const own = ["stopped", "unranked", "groups"].includes(view?.id) ? suite[view.id] : null;
  const rows = own ?? suite?.models ?? data.overview;
  const passing = rows.filter(view?.id === "groups" ? groupMatches(suite, matches) : matches);
  show(matched, place.filter && `${passing.length} of ${rows.length}`);
  show(panel, suite ? view.draw(suite, context) : overviewView(context));
}

function drawAll() {
  const { suite, views, view } = current();
  const focused = [tabs, suiteBar].find((bar) => bar.contains(document.activeElement));
  const inPanel = panel.contains(document.activeElement);
  const suiteButton = (own) => {
    const onclick = () => go({ suite: own?.reference });
    const attributes = { onclick, "aria-current": own === suite && "true" };
    return html("button", attributes, own?.reference ?? "Overview");
  };
  const tab = (own) => {
    const state = { "aria-selected": String(own === view), tabindex: own === view ? 0 : -1 };
    const onclick = () => go({ view: own.id });
    const badge = own.id === "unranked" && html("b", {}, suite.unranked.length);
    return html(
      "button",
      { role: "tab", "aria-controls": "panel", onclick, ...state },
      own.title,
      badge,
    );
  };
  const named = suite && !suite.reference.startsWith(`${suite.name}@`) && suite.name;
  const about = suite
    ? [named, suite.summary, `${count(suite.models.length, "model")} ranked`]
    : [`The rank of ${count(data.overview.length, "model")} on ${data.suites.length} suites`];
  show(
    heading,
    html("h1", {}, suite?.reference ?? "Overview"),
    note(about.filter(Boolean).join(" · ")),
  );
  show(suiteBar, data.suites.length > 1 && [undefined, ...data.suites].map(suiteButton));
  show(tabs, views.map(tab));
  fill(panel, { role: suite ? "tabpanel" : "region", "aria-label": view?.title ?? "Overview" }, []);
  drawPanel();
  // What had the focus has just been replaced.
  (focused ?? (inPanel ? tabs : null))
    ?.querySelector("[aria-current], [aria-selected=true]")
    ?.focus();
}

function switchTheme() {
  const style = document.documentElement.style;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || system) === "dark" ? "light" : "dark";
}

function readAddress() {
  place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  filter.value = place.filter ?? "";
  drawAll();
}

for (const suite of data.suites) suite.models.forEach((model, at) => (model.at = at));
const theme = html("button", { class: "plain-button", onclick: switchTheme }, "Light / dark");
document
  .querySelector(".plain")
  .replaceWith(
    html(
      "main",
      {},
      html("header", {}, html("span", { class: "brand" }, "gridrank"), suiteBar, theme),
      heading,
      html("div", { class: "toolbar" }, tabs, html("div", { class: "filter" }, matched, filter)),
      panel,
      html("footer", {}, note(`Made by gridrank ${data.version}.`)),
    ),
  );
readAddress();
addEventListener("hashchange", readAddress);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  filter.focus();
});
addEventListener("resize", () => {
  const chart = current().view?.id === "training" && panel.querySelector(".chart");
  if (chart && chart.viewBox.baseVal.width !== chartWidth()) drawPanel();
});
