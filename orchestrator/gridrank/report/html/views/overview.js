// Every suite at a glance. There is no score across suites.

const overviewMatches = (matches) => (row) => [row, ...defined(row.on)].some(matches);
const withoutRankText = (row) => (row.stop ? "stopped" : "not ranked");
const viewOf = (row) => (row.stop ? "stopped" : "unranked");

function suiteCard(suite) {
  const open = link(suite.reference, () => goToView({ suite: suite.reference, view: null }));
  const absent = [suite.unranked, suite.stopped]
    .filter((rows) => rows.length)
    .map((rows) => [
      link(`${count(rows.length, "model")} ${withoutRankText(rows[0])}`, () =>
        goToView({ suite: suite.reference, view: viewOf(rows[0]) }),
      ),
      ". ",
    ]);
  const caution = absent.length > 0 && html("span", { class: "caution" }, absent);
  if (!suite.models.length) return card(open, "No model is ranked", suite.summary, caution);
  const rows = suite.groups[0]?.rank ? suite.groups : suite.models;
  const tie = rivalsOf(rows).length > 0 && [", but tied with ", rivalLinks(suite, rows)];
  // The tie comes last, or "it" could be the rival.
  const first = [weakestSentence(suite, rows[0]), " It is first", tie, "."];
  return card(open, rows[0].label, first, `${suite.summary}.`, suite.optimism, caution);
}

function overviewRankColumn(suite, at) {
  const last = Math.max(suite.models.length - 1, 1);
  const rank = (row) => row.on[at]?.rank;
  const state = ({ on: { [at]: own } }) =>
    own &&
    (own.rank
      ? ["chosen", "outdated"].filter((mark) => own[mark]).join(", ")
      : withoutRankText(own));
  function cell(row) {
    const own = row.on[at];
    if (!own) return UNDEFINED;
    const why = () => goToView({ suite: suite.reference, view: viewOf(own), filter: own.label });
    if (!own.rank) return html("button", { class: "caution", onclick: why }, state(row));
    const open = () => openRow(own, suite);
    return html(
      "button",
      { onclick: open },
      own.rank,
      own.chosen && " ★",
      own.outdated && small("outdated"),
    );
  }
  return {
    title: suite.reference,
    sub: `of ${suite.models.length}`,
    class: "heat",
    key: rank,
    cell,
    attributes: (row) =>
      rank(row)
        ? { style: shade(1 - (0.85 * (rank(row) - 1)) / last) }
        : { title: row.on[at]?.reasons ?? "not on this board" },
    fields: [numberField(suite.reference, rank), textField(`${suite.reference} note`, state)],
  };
}

/** Each group's mean on every suite that has groups. */
function groupsOverview(passes) {
  const suites = data.suites.filter(({ groups }) => groups.length);
  const rows = new Map();
  for (const suite of suites) {
    for (const group of suite.groups) {
      if (!rows.has(group.key)) rows.set(group.key, { label: group.label, on: new Map() });
      const row = rows.get(group.key);
      row.on.set(suite, group);
      row.passes ||= passes(suite)(group);
    }
  }
  const passing = [...rows.values()].filter((row) => row.passes);
  const column = (suite) =>
    scoreColumn(suite, suite.reference, ({ on }) => on.get(suite)?.overall?.[0], {
      sub: suite.optimism ? `${suite.metric}, optimistic` : suite.metric,
      cell: ({ on }) => [
        meanStd(on.get(suite)?.overall, suite.decimals),
        on.has(suite) && [missingMark(on.get(suite)), on.get(suite).outdated && small("outdated")],
      ],
      fields: [
        ...averageFields(suite.reference, ({ on }) => on.get(suite)?.overall, suite.decimals),
        numberField(
          `${suite.reference} missing`,
          ({ on }) => on.get(suite)?.missing.length || null,
        ),
        textField(`${suite.reference} note`, ({ on }) =>
          on.get(suite)?.outdated ? "outdated" : null,
        ),
      ],
    });
  const columns = [
    textColumn("Group", (row) => row.label, { class: "name" }),
    ...suites.map(column),
  ];
  return (
    passing.length > 0 && [
      table("Groups on each suite", columns, passing, { kind: "map", scope: "groups." }),
      html("h2", {}, "Each model's rank"),
    ]
  );
}

function overviewView({ matches, groupMatches }) {
  const name = textColumn("Model", (row) => row.label, {
    class: "name",
    cell: (row) => [breakable(row.label), tagLine(row)],
    fields: nameFields("Model", true),
  });
  const columns = [name, ...data.suites.map(overviewRankColumn)];
  const chosen = data.suites.find(({ selection }) => selection)?.selection;
  return [
    html("div", { class: "cards" }, data.suites.map(suiteCard)),
    groupsOverview(groupMatches),
    table("Rank on each suite", columns, overview.filter(overviewMatches(matches)), {
      kind: "map",
    }),
    note(`There is no score across suites. ${UNDEFINED} is a model that is not on that board.`),
    chosen && note(`★ ${chosen}`),
  ];
}
