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
    "Keeps the models that fit any of the comma-separated terms. A whole label picks that model " +
    "alone. Any other term is a part of a label, or tags such as recipe=wide seed=0. Shortcut: /",
  oninput: () => go({ filter: filter.value }, "filter"),
});
const matched = html("span", { class: "note", role: "status" });
/** The sorting and the choices of each view that has been left, for coming back to it. */
const left = new Map();

/** A link may leave out the suite's version, or the suite if it names what only a suite has. */
function suiteNamed(address) {
  if (data.suites.length === 1) return data.suites[0];
  const name = address.get("suite");
  if (name) {
    const exact = data.suites.find(({ reference }) => reference === name);
    return exact ?? data.suites.findLast(({ reference }) => reference.startsWith(`${name}@`));
  }
  const view = VIEWS.find(({ id }) => id === address.get("view"));
  const label = address.get("model") ?? address.get("group") ?? address.get("a");
  if (!view && !label) return undefined;
  const having = data.suites.filter((suite) => view?.has(suite) ?? true);
  const fits = label ? (row) => row.label === label : matcher(address.get("filter") ?? "");
  return having.find(({ rows, groups }) => rows.some(fits) || groups.some(fits)) ?? having[0];
}

function current(address = place) {
  const suite = suiteNamed(address);
  const views = suite ? VIEWS.filter((view) => view.has(suite)) : [];
  return { suite, views, view: views.find(({ id }) => id === address.get("view")) ?? views[0] };
}

const viewKey = ({ suite, view }) => `${suite?.reference} ${view?.id}`;

/** The changes that lead to another suite or view, as it was left. */
function movedTo(changes) {
  left.set(viewKey(current()), Object.fromEntries(partOf(place, isOfView)));
  const target = { view: place.get("view"), suite: place.get("suite"), ...changes };
  const there = current(new URLSearchParams(Object.entries(target).filter(([, value]) => value)));
  // Ticks name rows, and the overview has none to tick.
  const ticks = there.suite ? {} : { a: null, b: null };
  return { ...cleared((key) => !isOfFrame(key)), ...ticks, ...target, ...left.get(viewKey(there)) };
}

const goToView = (changes) => go(movedTo(changes));

function moveAmongTabs(event) {
  const { views, view } = current();
  const at = views.indexOf(view);
  const to = { ArrowRight: at + 1, ArrowLeft: at - 1, Home: 0, End: -1 }[event.key];
  if (to === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  goToView({ view: views.at(to % views.length).id });
}

/** The rows of the view that pass a query, and those without a rank that the view does not list. */
function filtered(query, suite, view) {
  const [matches, groupMatches] = [matcher(query), groupMatcher(query)];
  const isOwnList = ["stopped", "unranked"].includes(view?.id);
  let [rows, passes] = [isOwnList ? suite[view.id] : suite?.models, matches];
  if (!suite) [rows, passes] = [overview, overviewMatches(matches)];
  else if (view.id === "groups") [rows, passes] = [suite.groups, groupMatches(suite)];
  const passing = rows.filter(passes);
  const elsewhere = (row) => matches(row) && !passing.includes(row);
  const ofOverview = (row) =>
    row.on.map((own, n) => own && { ...own, suite: data.suites[n].reference });
  const unranked = suite
    ? suite.withoutRank.filter(elsewhere)
    : passing.flatMap(ofOverview).filter((own) => own && !own.rank);
  return { matches, groupMatches, rows, passing, unranked: query.trim() ? unranked : [] };
}

function drawPanel() {
  const { suite, view } = current();
  const query = place.get("filter") ?? "";
  const { rows, passing, unranked, ...tests } = filtered(query, suite, view);
  const context = { ...tests, models: suite?.models.filter(tests.matches) };
  const more = query && filtered(loosened(query), suite, view).passing.length - passing.length;
  const wider = more > 0 && link(`${more} more contain it`, () => go({ filter: loosened(query) }));
  const absent = suite && unranked.length > 0 && `, and ${unranked.length} without a rank`;
  show(matched, query && [`${passing.length} of ${rows.length}`, absent, wider && [" · ", wider]]);
  const own = suite ? view.draw(suite, context) : overviewView(context);
  show(panel, (passing.length > 0 || !unranked.length) && own, alsoMatching(unranked));
}

function drawPage(isSameView) {
  const { suite, views, view } = current();
  const focused = [tabs, suiteBar].find((bar) => bar.contains(document.activeElement));
  const inPanel = panel.contains(document.activeElement);
  const suiteButton = (own) => {
    const onclick = () => goToView(own ? { suite: own.reference } : { suite: null, view: null });
    const attributes = { onclick, "aria-current": own === suite && "true" };
    return html("button", attributes, own?.reference ?? "Overview");
  };
  const tab = (own) => {
    const state = { "aria-selected": String(own === view), tabindex: own === view ? 0 : -1 };
    const onclick = () => goToView({ view: own.id });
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
  const lost = !suite && place.get("suite");
  show(
    heading,
    html("h1", {}, suite?.reference ?? "Overview"),
    note(about.filter(Boolean).join(" · ")),
    lost && html("p", { class: "notice" }, `This report has no suite ${lost}.`),
  );
  if (filter.value !== (place.get("filter") ?? "")) filter.value = place.get("filter");
  show(suiteBar, data.suites.length > 1 && [undefined, ...data.suites].map(suiteButton));
  show(tabs, views.map(tab));
  fill(panel, { role: suite ? "tabpanel" : "region", "aria-label": view?.title ?? "Overview" }, []);
  drawPanel();
  // What had the focus has just been replaced.
  (focused ?? (inPanel ? tabs : null))
    ?.querySelector("[aria-current], [aria-selected=true]")
    ?.focus({ preventScroll: isSameView });
}

/** Draw what differs from the address `before`, or without one everything. */
function draw(before) {
  const differs = (belongs) =>
    !before || `${partOf(before, belongs)}` !== `${partOf(place, belongs)}`;
  const isSameView = Boolean(before) && viewKey(current(before)) === viewKey(current());
  const isTicks = (key) => key === "a" || key === "b";
  const { suite } = current();
  document.documentElement.dataset.theme = place.get("theme") ?? "";
  if (!isSameView || differs((key) => isOfView(key) || key === "filter")) drawPage(isSameView);
  drawTicks(suite);
  if (!isSameView || differs((key) => isOfDialog(key) || isTicks(key))) drawDialog(suite);
  const open = dialog?.getAttribute("aria-label") ?? current().view?.title;
  document.title = [open, suite?.reference ?? "Overview", "gridrank"].filter(Boolean).join(" · ");
}

/** A suite that the link left to be guessed is written down, so that it stays as the rest changes. */
function follow() {
  const before = readAddress();
  const suite = data.suites.length > 1 && !place.has("suite") && suiteNamed(place);
  if (suite) place.set("suite", suite.reference);
  return before;
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  go({ theme: (place.get("theme") ?? system) === "dark" ? "light" : "dark" });
}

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
      tickBar,
      html("footer", {}, note(`Made by gridrank ${data.version}.`)),
    ),
  );
follow();
draw();
addEventListener("hashchange", () => draw(follow()));
addEventListener("copy", copyTables);
addEventListener("beforeprint", addPrintedTables);
addEventListener("afterprint", removePrintedTables);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || dialog || event.target.matches("input[type=search], select")) return;
  event.preventDefault();
  filter.focus();
});
addEventListener("resize", () => {
  const chart = current().view?.id === "training" && panel.querySelector(".chart");
  if (chart && chart.viewBox.baseVal.width !== chartWidth()) drawPanel();
});
