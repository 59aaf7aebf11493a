// Why a model is weak in a condition: in full if the page was given that, and else in short.

const DIFFERING_CLASSES = 8;
/** A small image is scaled up, by a whole factor, to about this many pixels across. */
const PANEL_WIDTH = 280;

const writeupsOf = (suite, model) =>
  suite.explanations.kept.filter((own) => own.model === model.at);

function explanationsCut({ explanations: { leftOut, withoutPictures } }) {
  const cuts = [
    leftOut > 0 && count(leftOut, "full explanation"),
    withoutPictures > 0 && `the pictures of ${count(withoutPictures, "explanation")}`,
  ].filter(Boolean);
  return cuts.length > 0 && `To stay small, this page leaves out ${cuts.join(" and ")}.`;
}

function figureTable({ title, columns, rows, note: remark, text_columns: texts }) {
  const drawn = columns.map((name, at) => ({
    title: name,
    class: at >= texts ? null : at ? "text" : "name",
    cell: (row) => row[at],
    fields: [
      (at < texts ? textField : numberField)(name, (row) =>
        at >= texts && row[at] === "-" ? null : row[at],
      ),
    ],
  }));
  const shown = rows.length > 0 && table(title, drawn, rows, { scope: "open." });
  return [html("h3", {}, title), shown, remark && note(coded(remark))];
}

function picture({ caption, panels }) {
  const drawn = panels.map(({ label, image, width, height }) => {
    const factor = Math.max(1, Math.floor(PANEL_WIDTH / Math.max(width, height)));
    // Widths in proportion to the shapes give the panels one height.
    const style = { flex: `${(100 * width) / height} 1 0`, maxWidth: `${factor * width}px` };
    const looks = { class: factor > 1 && "enlarged", alt: `${label}: ${caption}` };
    return html(
      "div",
      { style },
      html("img", { src: image, width, height, ...looks }),
      small(label),
    );
  });
  return html(
    "figure",
    { class: "picture" },
    html("div", {}, drawn),
    html("figcaption", {}, caption),
  );
}

function fullExplanation({ sentences, tables: figures, galleries, withoutPictures }) {
  const gallery = ({ title, pictures, note: remark }) => [
    html("h3", {}, title),
    remark && note(coded(remark)),
    html("div", { class: "gallery" }, pictures.map(picture)),
  ];
  return [
    sentencesOf(sentences.map(coded)),
    withoutPictures &&
      html("p", { class: "notice" }, "To stay small, this page leaves out the pictures."),
    galleries.map(gallery),
    figures.map(figureTable),
  ];
}

/** As `gridrank explain` chooses: the baseline, or else the strongest other counted condition. */
function referenceFor(suite, scores, at) {
  const baseline = baselineOf(suite);
  if (baseline >= 0 && baseline !== at && scores[baseline] != null) return baseline;
  const others = countedOf(suite).filter((other) => other !== at && scores[other] != null);
  return others.reduce(
    (a, b) => (suite.sign * scores[b] >= suite.sign * scores[a] ? b : a),
    others[0],
  );
}

/** The row's score in a condition against that in its reference, and how far to trust the gap. */
function contrast(suite, row, at, noun = "condition") {
  const scores = isGroup(row) ? row.scores.map((average) => average?.[0]) : row.scores;
  const against = referenceFor(suite, scores, at);
  const name = (n) => suite.conditions[n].name;
  const score = (n) =>
    figure(scores[n], suite.decimals) +
    (row.intervals?.[n] ? ` (95% interval ${span(row.intervals[n], suite.decimals)})` : "");
  const start = `In ${name(at)}, ${isGroup(row) ? "the mean " : ""}${suite.metric} is`;
  if (scores[at] == null) return { sentences: [`${start} undefined.`] };
  if (against == null) return { sentences: [`${start} ${score(at)}.`] };
  const lead = suite.sign * (scores[at] - scores[against]);
  const how = lead ? `${lead > 0 ? "better" : "worse"} than` : "the same as";
  const role = against === baselineOf(suite) ? "the baseline" : `its strongest other ${noun}`;
  const [own, other] = [at, against].map((n) => row.intervals?.[n]);
  let trust = "These scores have no error bars, so the gap has not been tested and may be noise.";
  if (own && other && own[0] <= other[1] && other[0] <= own[1])
    trust = "The intervals overlap, and the gap has not been tested here. It may be noise.";
  else if (own && other)
    trust = "The intervals do not overlap. The gap itself has not been tested here.";
  else if (own || other)
    trust = "Only one score has error bars, so the gap has not been tested and may be noise.";
  // The board has tested a model's weakest condition, and the next sentence gives its verdict.
  if (noun === "condition" && at === row.worst && row.hardest && against !== baselineOf(suite))
    trust = null;
  const second = `That is ${how} in ${name(against)}, ${role}, where it is ${score(against)}.`;
  return { against, sentences: [`${start} ${score(at)}. ${second}`, lead !== 0 && trust] };
}

function onTheWeakest(suite, model, at) {
  if (at !== model.worst || !severalCounted(suite)) return null;
  const [hardest, p] = model.hardest ?? [];
  const start = "This is its weakest condition";
  if (model.remark === "may be noise")
    return `${start}, but chance alone could make one look this weak${hardest ? ` (p = ${p})` : ""}.`;
  if (!hardest) return `${start}.`;
  return model.remark
    ? `${start}. Once their sizes are matched, ${hardest} is the hardest (p = ${p}).`
    : `${start}, also once their sizes are matched, and by more than chance explains (p = ${p}).`;
}

function onPeers(suite, gap) {
  if (gap == null) return null;
  const how = `${figure(Math.abs(gap), suite.decimals)} ${suite.sign * gap > 0 ? "better" : "worse"} than`;
  return `There it is ${gap ? how : "level with"} the median of the other models.`;
}

/** Without their differences: those of rounded scores could be a digit off. */
function differingClasses(suite, model, at, against) {
  const [own, other] = [at, against].map((n) => classScores(suite, model, n));
  if (!own || !other)
    return suite.classes && note("To stay small, this page lacks this model's class scores.");
  const gap = (n) => Math.abs(own[n] - other[n]);
  const rows = [...own.keys()].filter((n) => own[n] != null && other[n] != null && gap(n) > 0);
  rows.sort((a, b) => gap(b) - gap(a));
  const columns = [
    textColumn("Class", (n) => suite.classes.names[n], { class: "name", key: null }),
    { title: suite.conditions[at].name, cell: (n) => figure(own[n], 3) },
    { title: suite.conditions[against].name, cell: (n) => figure(other[n], 3) },
  ];
  const title = `The classes that differ most, by ${suite.classes.measure}`;
  return (
    rows.length > 0 && [
      html("h3", {}, title),
      table(title, columns, rows.slice(0, DIFFERING_CLASSES), { kind: "map", scope: "open." }),
      note("These have not been tested. Rare classes differ most by chance."),
    ]
  );
}

const sentencesOf = (texts) =>
  html(
    "div",
    { class: "sentences" },
    texts.filter(Boolean).map((text) => html("p", {}, text)),
  );

function shortExplanation(suite, model, at) {
  const { against, sentences } = contrast(suite, model, at);
  return [
    sentencesOf([
      ...sentences,
      onTheWeakest(suite, model, at),
      onPeers(suite, peerGaps(suite)[at][model.at]),
    ]),
    against != null && differingClasses(suite, model, at, against),
  ];
}

function explainCommand(title, suite, model, flags, advice) {
  if (!model.predicted.length)
    return note(
      coded("Its scores came from outside, so `gridrank explain` has no predictions to look at."),
    );
  return [
    html("h3", {}, title),
    commandBox(commandLine("explain", [wordFor(model), suite.reference], flags)),
    note(coded(`${STORE_ADVICE} For the pictures, add \`--emit html=why.html\`.`)),
    suite.metricFlags.length > 0 &&
      note(`It explains the suite's headline, and not ${suite.metric}.`),
    advice,
  ];
}

const modelLink = (suite, model) =>
  note(
    suite.reference,
    " · ",
    link("All about this model", () => openRow(model)),
  );

function modelExplanation(suite, model, condition) {
  const writeup = writeupsOf(suite, model).find((own) => own.condition === condition);
  const at = suite.conditions.findIndex(({ name }) => name === condition);
  if (at < 0) return null;
  const flags = ["--condition", condition];
  if (writeup) {
    const command = explainCommand("In a terminal", suite, model, flags);
    return {
      title: writeup.title,
      content: [modelLink(suite, model), fullExplanation(writeup), command],
    };
  }
  const how =
    "`gridrank leaderboard --emit html=report.html --explain N` puts the full explanations of " +
    "the best N models into this page, and `--pictures` adds their pictures. ";
  const content = [
    modelLink(suite, model),
    shortExplanation(suite, model, at),
    // Without the flag, the command cuts a sole condition by what it measures in the images.
    explainCommand(
      "The full explanation",
      suite,
      model,
      suite.conditions.length > 1 ? flags : [],
      note(coded(how), explanationsCut(suite)),
    ),
  ];
  return { title: `${model.label} in ${condition}`, content };
}

/** The values of an axis are set against each other as conditions are. */
function sliceExplanation(suite, model, axis, value) {
  const { values = [], scores } = suite.slices.find(({ name }) => name === axis) ?? {};
  const at = values.indexOf(value);
  if (at < 0 || !scores[model.at]) return null;
  const conditions = values.map((name) => ({ name, role: name !== UNASSIGNED && "counted" }));
  const { sentences } = contrast({ ...suite, conditions }, { scores: scores[model.at] }, at, axis);
  const gap = againstPeers(scores.map((row) => row[at]))[model.at];
  const flags = ["--axis", axis, "--condition", value === "overall" ? `${axis}=${value}` : value];
  const content = [
    modelLink(suite, model),
    sentencesOf([...sentences, scores.length === suite.models.length && onPeers(suite, gap)]),
    explainCommand("The full explanation", suite, model, flags),
  ];
  return { title: `${model.label} where ${axis} is ${value}`, content };
}

/** Only a model has predictions, so a group leads on to its seeds. */
function groupExplanation(suite, group, condition) {
  const at = suite.conditions.findIndex(({ name }) => name === condition);
  if (at < 0) return null;
  const { against, sentences } = contrast(suite, group, at);
  const seeds = seedsOf(suite, group);
  const agreeing = `It is the weakest condition of ${group.agreeing} of ${count(seeds.length, "seed")}.`;
  const columns = [
    modelColumn(suite, { tags: true }),
    ...defined([at, against]).map((n) =>
      scoreColumn(suite, suite.conditions[n].name, (m) => m.scores[n]),
    ),
    { title: "", fields: [], cell: (model) => link("Why?", () => explain(model, condition)) },
  ];
  const content = [
    note(
      suite.reference,
      " · ",
      link("All about this group", () => openRow(group)),
    ),
    sentencesOf([...sentences, at === group.worst && severalCounted(suite) && agreeing]),
    seeds.length > 0 && table("Seeds", columns, seeds, { scope: "open." }),
  ];
  return { title: `${group.label} in ${condition}`, content };
}
