// The leaderboard, the unranked and the overview. A view takes the suite and a context of
// {models, matches, memory}: the models that pass the filter, the filter, and its own state.

const weakest = (model) => model.scores[model.worst];
const weakestName = (suite, model) => suite.conditions[model.worst].name;
const baselineOf = (suite) => suite.conditions.findIndex(({ role }) => role === "baseline");
const severalCounted = (suite) => suite.conditions.filter((c) => c.role === "counted").length > 1;
const overallTitle = (suite) => (baselineOf(suite) < 0 ? suite.metric : "mPC");
const rankRange = ({ ranks }) => (ranks ? [...new Set(ranks)].join("–") : UNDEFINED);
const speedRemark = ([, device, cold]) => (cold ? `${device}, with start-up` : device);

function card(title, headline, ...lines) {
  const parts = [
    html("h2", {}, title),
    html("strong", {}, breakable(headline)),
    lines.map((line) => line && note(line)),
  ];
  return html("section", { class: "card" }, parts);
}

function leaderCard(suite) {
  const [best, ...others] = suite.models;
  const tied = others.filter((model) => model.tied || model.rank === 1);
  const worst = suite.rankBy === "worst";
  const score = figure(worst ? weakest(best) : best.value, suite.decimals);
  const where = worst ? ` in ${weakestName(suite, best)}` : "";
  let verdict = "Without error bars, a small lead may be chance.";
  if (!others.length) verdict = "It is the only ranked model.";
  else if (tied.length)
    verdict = `These samples cannot tell it from ${count(tied.length, "other")}.`;
  else if (suite.models.every((model) => model.ranks))
    verdict = "It leads by more than the choice of samples explains.";
  const title = tied.length ? "First, but tied" : "First";
  return card(title, best.label, `${overallTitle(suite)} ${score}${where}. ${verdict}`);
}

function conditionCards(suite) {
  const { models, sign, decimals } = suite;
  const steady = models.reduce((a, b) => (sign * weakest(b) > sign * weakest(a) ? b : a));
  const times = suite.conditions.map((_, at) => models.filter((m) => m.worst === at).length);
  const most = Math.max(...times);
  const names = suite.conditions.filter((_, at) => times[at] === most).map(({ name }) => name);
  const worstCase = `${figure(weakest(steady), decimals)}, in ${weakestName(suite, steady)}`;
  const share = `${most} of ${count(models.length, "model")}`;
  return [
    card("Best worst case", steady.label, `Its weakest score is ${worstCase}.`),
    card(
      "Most often the weakest",
      names.slice(0, 3).join(", ") + (names.length > 3 ? ", …" : ""),
      `${names.length > 1 ? "Each is the" : "The"} weakest condition of ${share}.`,
    ),
  ];
}

const pair = (value, name) => [
  html("span", { class: "figure" }, value),
  html("span", { class: "condition" }, name),
];

/** For models or for groups. */
function rankColumns(rows) {
  const tie = () => html("abbr", { class: "tie", title: "tied with the best" }, "~");
  return [
    {
      title: "Rank",
      class: "rank",
      key: (row) => row.rank,
      cell: (row) => [row.tied && tie(), row.rank ?? UNDEFINED],
    },
    rows.some((row) => row.ranks) &&
      rows.length > 1 && {
        title: "Range",
        class: "rank range-of-ranks",
        hint: "The ranks that the noise leaves open",
        key: ({ ranks }) => ranks && ranks[0] + ranks[1],
        cell: rankRange,
      },
  ];
}

const weakestColumn = (suite) =>
  scoreColumn(suite, "Weakest", weakest, {
    class: "pair",
    hint: "The counted condition with the worst score",
    cell: (model) =>
      pair(figure(weakest(model), suite.decimals), [
        weakestName(suite, model),
        model.remark && small(model.remark),
      ]),
  });

/** The titles and fields of mCE and its relative form, as far as the suite has them. */
function errorRatios(suite) {
  if (!suite.mceReference) return [];
  return [["mCE", "mce"], ...(baselineOf(suite) < 0 ? [] : [["Relative mCE", "relativeMce"]])];
}

/** The bars' scale fits the models that pass the filter, so that filtering zooms in. */
function boardColumns(suite, passing) {
  const { models, decimals, sign } = suite;
  const any = (field) => models.some((model) => model[field]);
  const [baseline, several] = [baselineOf(suite), severalCounted(suite)];
  return [
    ...rankColumns(models),
    modelColumn(suite, { tags: true }),
    scoreColumn(suite, overallTitle(suite), (model) => model.value, {
      class: "score",
      sub: any("interval") && "95% interval",
      hint: suite.summary,
      cell: (model) => [
        figure(model.value, decimals),
        model.interval && small(span(model.interval, decimals)),
      ],
    }),
    barColumn(
      [models[0], ...passing],
      (model) => model.value,
      (model) => model.interval,
      decimals,
      {
        guide: models[0].value,
        strong: (model) => model.tied || model.rank === 1,
      },
    ),
    several && weakestColumn(suite),
    several &&
      scoreColumn(suite, "Gap", (model) => model.gap, {
        sign: -1,
        hint: "How much worse the weakest condition is than the overall score",
      }),
    any("behind") && {
      title: "Behind peers",
      class: "pair",
      hint: "Where it trails the other models most, net of its own level",
      sign,
      key: ({ behind }) => behind?.[1],
      cell: ({ behind }) =>
        behind ? pair(signed(behind[1], decimals), suite.conditions[behind[0]].name) : UNDEFINED,
    },
    baseline >= 0 &&
      scoreColumn(suite, suite.conditions[baseline].name, (model) => model.scores[baseline]),
    baseline >= 0 &&
      scoreColumn(suite, "rPC", (model) => model.rpc, { cell: (model) => figure(model.rpc, 3) }),
    ...errorRatios(suite).map(([title, field]) =>
      scoreColumn(suite, title, (model) => model[field], {
        sign: -1,
        cell: (model) => figure(model[field], 1),
      }),
    ),
    any("speed") && {
      title: "Speed",
      sub: "samples a second",
      hint: "Of one worker, with reading and decoding, and without loading the model",
      sign: 1,
      key: ({ speed }) => speed?.[0],
      cell: ({ speed }) => (speed ? [speed[0], small(speedRemark(speed))] : UNDEFINED),
    },
  ].filter(Boolean);
}

function ratioGlossary(suite) {
  const baseline = suite.conditions[baselineOf(suite)]?.name;
  return [
    baseline &&
      `mPC: the score over the counted conditions. rPC: mPC divided by ${baseline}. ` +
        "A model that is poor everywhere can have a good rPC, so nothing is ranked by it.",
    suite.mceReference &&
      `mCE: the error in each condition, in percent of that of ${suite.mceReference}, averaged. ` +
        (baseline ? `Relative mCE counts only the error beyond that in ${baseline}. ` : "") +
        "Lower is better.",
  ];
}

const glossaryOf = (lines) =>
  html(
    "div",
    { class: "glossary" },
    lines.filter(Boolean).map((line) => note(line)),
  );

function glossary(suite) {
  const any = (field) => suite.models.some((model) => model[field]);
  return glossaryOf([
    ...suite.notes,
    any("interval") &&
      "Range, 95% interval: the ranks and scores that other test samples might give. Training seeds are not covered.",
    any("behind") &&
      "Behind peers: where a model trails the others most, net of its own level. It may be noise.",
    ...ratioGlossary(suite),
  ]);
}

/** What a reader must know before trusting the ranks. */
function notices(suite) {
  const absent = suite.unranked.length;
  const why = html("button", { onclick: () => go({ view: "unranked" }) }, "See why");
  const which = html("button", { onclick: () => go({ view: "stopped" }) }, "See which");
  return [
    suite.race && html("p", { class: "selection" }, `${suite.race} `, which),
    suite.selection && html("p", { class: "selection" }, suite.selection),
    suite.optimism && html("p", { class: "notice" }, suite.optimism),
    absent > 0 && html("p", { class: "notice" }, `Not ranked: ${count(absent, "model")}. `, why),
  ];
}

function boardView(suite, { models, memory }) {
  const several = severalCounted(suite) && suite.models.length > 1;
  return [
    html("div", { class: "cards" }, leaderCard(suite), several && conditionCards(suite)),
    notices(suite),
    table("Leaderboard", boardColumns(suite, models), models, memory, "board"),
    glossary(suite),
  ];
}

function unrankedView(suite, { matches, memory }) {
  const detail = (title, text) => text && html("p", {}, small(title), html("code", {}, text));
  const columns = [
    textColumn("Model", (row) => row.label, {
      class: "name",
      cell: (row) => [row.label, tagLine(row)],
    }),
    textColumn("Reason", (row) => row.reasons, {
      class: "prose",
      cell: (row) => [row.reasons, detail("Cause", row.cause), detail("Log", row.log)],
    }),
    textColumn("What to do", (row) => row.fix, { class: "prose", cell: (row) => coded(row.fix) }),
  ];
  return [
    note(suite.models.length ? "These models have no rank on this suite." : "No model is ranked."),
    table("Not ranked", columns, suite.unranked.filter(matches), memory),
  ];
}

function stoppedView(suite, { matches, memory }) {
  const measures = [...new Set(suite.stopped.map((row) => row.measure))];
  const estimate = (row) =>
    `${measures.length > 1 ? `${row.measure} ` : ""}${figure(row.value, suite.decimals)}`;
  const columns = [
    textColumn("Model", (row) => row.label, {
      class: "name",
      cell: (row) => [row.label, tagLine(row)],
    }),
    {
      title: "Samples",
      key: (row) => row.samples[0],
      sign: 1,
      cell: (row) => row.samples.map((n) => n.toLocaleString("en")).join(" of "),
    },
    { title: `${measures.join(", ")} there`, cell: estimate },
    textColumn("Trails", (row) => row.trails, { class: "prose" }),
  ];
  return [
    note(suite.race),
    table("Stopped", columns, suite.stopped.filter(matches), memory),
    note(
      coded("Scores on fewer samples do not compare with those on more. `race=null` finishes these."),
    ),
  ];
}

function overviewView({ matches, memory }) {
  const rankColumn = (suite, at) => {
    const last = Math.max(suite.models.length - 1, 1);
    return {
      title: suite.reference,
      sub: `of ${suite.models.length}`,
      class: "heat",
      key: (row) => row.ranks[at],
      cell: (row) => [
        row.ranks[at] ?? UNDEFINED,
        row.outdated.includes(suite.reference) && small("outdated"),
      ],
      attributes: ({ ranks }) =>
        ranks[at] ? { style: shade(1 - (0.85 * (ranks[at] - 1)) / last) } : { title: "not ranked" },
    };
  };
  const suiteCard = (suite) => {
    const open = html("button", { onclick: () => go({ suite: suite.reference }) }, suite.reference);
    const rows = suite.groups[0]?.rank ? suite.groups : suite.models;
    const tied = rows.filter((row) => row.tied || row.rank === 1).length - 1;
    const first = tied > 0 ? `First, tied with ${count(tied, "other")}` : "First";
    if (!suite.models.length) return card(open, "No model is ranked", suite.summary);
    return card(open, rows[0].label, `${first}: ${suite.summary}.`, suite.optimism);
  };
  const name = textColumn("Model", (row) => row.label, { class: "name" });
  const rows = data.overview.filter(matches);
  return [
    html("div", { class: "cards" }, data.suites.map(suiteCard)),
    groupsOverview(matches, (memory.groups ??= {})),
    table("Rank on each suite", [name, ...data.suites.map(rankColumn)], rows, memory, "map"),
    note(`There is no score across suites. ${UNDEFINED} is a model that is not ranked there.`),
  ];
}
