// Tick two models or groups, and see what `gridrank compare` prints. The words and the number
// formats are those of `report/comparison.py`.

const MOVED_CLASSES = 5;
const STORE_ADVICE = "Add `--store DIR` if the store is not `./results`.";
const tickBar = html("div", { class: "ticked", role: "group", "aria-label": "Ticked" });

/** A group that is only one model's name is that model, as it is for the command. */
const sideOf = (suite, row) => (isGroup(row) && row.isModel ? seedsOf(suite, row)[0] : row);

const sideNamed = (suite, word) =>
  suite.groups.find((group) => group.label === word && group.members.length && !group.isModel) ??
  suite.models.find((model) => model.label === word || model.word === word);

const tickedSides = (suite) =>
  defined(["a", "b"].map((key) => suite && sideNamed(suite, place.get(key))));

function compare(suite, ...rows) {
  const [a, b] = rows.map((row) => wordFor(sideOf(suite, row)));
  openDialog({ a, b, compare: "1" }, suite);
}

/** A third tick takes the place of the second, so that many can be set against one. */
function tick(suite, side) {
  const ticked = tickedSides(suite);
  const [first] = ticked.filter((other) => other !== side);
  if (ticked.includes(side)) go({ a: first && wordFor(first), b: null });
  else if (first) compare(suite, first, side);
  else go({ a: wordFor(side), b: null });
}

const tickColumn = (suite) => ({
  title: "Tick two to compare",
  heading: () => html("span", { class: "unseen" }, "Tick two to compare"),
  hint: "Tick two to compare them",
  class: "tick",
  fields: [],
  cell(row) {
    if (isGroup(row) && !row.members.length) return "";
    const side = sideOf(suite, row);
    const box = html("input", {
      type: "checkbox",
      checked: ["a", "b"].some((key) => place.get(key) === wordFor(side)),
      "aria-label": `Tick ${row.label}`,
      onchange: () => tick(suite, side),
    });
    return html("label", {}, Object.assign(box, { side }));
  },
});

function drawTicks(suite) {
  const [a, b] = tickedSides(suite);
  for (const box of panel.querySelectorAll(".tick input")) box.checked = [a, b].includes(box.side);
  // Its buttons stay while a dialog opens and closes, so that the focus can come back to them.
  if (tickBar.sides?.[0] === a && tickBar.sides?.[1] === b) return;
  tickBar.sides = [a, b];
  const said = b ? `A: ${a.label} · B: ${b.label}` : `A: ${a?.label} · Tick another to compare.`;
  const clear = link("Clear", () => go({ a: null, b: null }));
  show(
    tickBar,
    a && [html("span", {}, said), b && link("Compare", () => compare(suite, a, b)), clear],
  );
}

/** As `wording.number` writes it. */
function plainNumber(value) {
  if (value == null) return UNDEFINED;
  const size = Math.abs(value);
  const exponent = (text) =>
    text.replace(/^-/, "−").replace(/e([-+])(\d)$/, (_, sign, digit) => `e${sign}0${digit}`);
  if (size > 0 && size < 0.001) return exponent(value.toExponential(1));
  if (size >= 1e6) return exponent(value.toExponential(2).replace(/\.?0+e/, "e"));
  return figure(value, size < 10 ? 3 : 2);
}

const plainSigned = (value) => (value > 0 ? "+" : "") + plainNumber(value);

function sideColumns(what) {
  const side = (title, n) => ({
    title,
    cell: ({ values, stds }) =>
      plainNumber(values[n]) + (stds?.[n] == null ? "" : ` ± ${plainNumber(stds[n])}`),
    fields: [
      numberField(title, ({ values }) => plainNumber(values[n])),
      numberField(`${title} std`, ({ stds }) => plainNumber(stds?.[n])),
    ],
  });
  const name = textColumn(what, (change) => change.name, { class: "name", key: null });
  return [
    name,
    side("A", 0),
    side("B", 1),
    { title: "B - A", cell: ({ delta }) => plainSigned(delta) },
  ];
}

const isWidened = (changes) => changes.some(({ interval, joint }) => `${interval}` !== `${joint}`);

function changeTable(changes) {
  const intervalColumn = (title, field) => ({
    title,
    cell: (change) => change[field]?.map(plainSigned).join(" to "),
    fields: ["low", "high"].map((end, n) =>
      numberField(`${title} ${end}`, (c) => plainSigned(c[field]?.[n])),
    ),
  });
  const [name, ...scores] = sideColumns("condition");
  const figures = [
    ...scores,
    changes.some(({ interval }) => interval) && intervalColumn("95% interval", "interval"),
    isWidened(changes) && intervalColumn("joint interval", "joint"),
  ];
  const verdict = textColumn("finding", ({ finding }) => finding, {
    key: null,
    attributes: ({ finding }) => ({ class: `text finding ${finding}` }),
  });
  const columns = [name, ...figures.filter(Boolean).map(titled), verdict];
  return table("Comparison", columns, changes, { kind: "stacked changes", scope: "open." });
}

function movedClasses(suite, held) {
  if (!suite.classes) return null;
  if (!held.every(({ classes }) => classes != null))
    return note(
      "To stay small, this page lacks their exact class scores. The command lists the classes that moved most.",
    );
  const [before, after] = held.map(({ classes }) => new Float64Array(bytesOf(classes)));
  const moved = suite.classes.names
    .map((name, n) => ({ name, values: [before[n], after[n]], delta: after[n] - before[n] }))
    .filter(({ delta }) => Math.abs(delta) > ROUNDING)
    .sort((a, b) => Math.abs(b.delta) - Math.abs(a.delta));
  const title = `Classes that moved most, by ${suite.classes.measure}`;
  const shown = moved.slice(0, MOVED_CLASSES);
  return (
    shown.length > 0 && [
      html("h3", {}, title),
      table(title, sideColumns("class"), shown, { kind: "map", scope: "open." }),
    ]
  );
}

function notesOnGroups(sides, held, changes) {
  const covers = changes.some(({ interval }) => interval);
  const drawn = held.filter((side) => side.drawn).length;
  const noise = [
    "The intervals cover the noise of seeds only, and not that of the samples.",
    `The intervals cover the noise of seeds, and of samples only for ${held[0].drawn ? "A" : "B"}.`,
    "The intervals cover the noise of seeds and samples together.",
  ];
  const flattered = ["A", "B"].filter((_, n) => held[n].flattered).join(" and ");
  return [
    covers && noise[drawn],
    ...sides.map((side, n) =>
      isGroup(side)
        ? side.members.length === 1 && `${"AB"[n]} has one seed, so there is no interval.`
        : covers && `${"AB"[n]} is one model, so the noise of its own training is left out.`,
    ),
    flattered && `The scores of ${flattered} are flattered, as this suite chose the checkpoints.`,
  ];
}

const comparisonLegend = (changes) => [
  isWidened(changes) &&
    `joint interval: allows for all ${changes.length} scores. The finding rests on it.`,
  changes.some(({ stds }) => defined(stds ?? []).length) &&
    "±: the standard deviation over a group's n seeds.",
  changes.some(({ delta, interval, unmeasured }) => delta != null && !interval && !unmeasured) &&
    "A score without an interval is judged by its plain difference, which may be noise.",
  changes.some(({ unmeasured }) => unmeasured) &&
    "Without an interval, a group is called neither better nor worse.",
];

function comparisonOf(suite, sides, held) {
  const changes = changesBetween(suite, held, sides.map(isGroup));
  const standing = ["A, the reference", "B, the candidate"].map((role, n) => [
    html("p", {}, `${role}: ${held[n].standing ?? sides[n].label}`),
    held[n].flaws?.map((flaw) => html("p", { class: "caution" }, flaw)),
  ]);
  const notes = sides.some(isGroup) ? notesOnGroups(sides, held, changes) : [];
  return [
    html("div", { class: "sides" }, standing),
    changeTable(changes),
    glossaryOf([...notes, ...comparisonLegend(changes)]),
    movedClasses(suite, held),
  ];
}

function comparisonDialog(suite, sides) {
  const { groups, models } = suite.comparing;
  const held = sides.map((side) =>
    isGroup(side) ? groups[suite.groups.indexOf(side)] : models[side.at],
  );
  const lacking = sides.filter((_, n) => !held[n]).map(({ label }) => label);
  const hasGroup = sides.some(isGroup);
  const flags = [
    "--suite",
    suite.reference,
    ...suite.metricFlags,
    ...(hasGroup ? suite.studyFlags : []),
  ];
  const swap = link("Swap A and B", () => compare(suite, sides[1], sides[0]));
  const caution = (...text) => html("p", { class: "notice" }, text);
  const content = [
    note(`${suite.reference}: ${suite.summary} · `, swap),
    lacking.length
      ? caution(
          "This page lacks what it takes to compare ",
          listed(lacking),
          ". The command does it.",
        )
      : comparisonOf(suite, sides, held),
    html("h3", {}, "In a terminal"),
    hasGroup &&
      suite.narrowed &&
      caution(
        coded(
          "This board was narrowed by `--where`. The command takes every model of a group, so its numbers may differ.",
        ),
      ),
    commandBox(commandLine("compare", sides.map(wordFor), flags)),
    note(coded(STORE_ADVICE)),
  ];
  return { title: `${sides[1].label} against ${sides[0].label}`, content };
}
