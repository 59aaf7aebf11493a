// The leaderboard. A view takes the suite and a context of {models, matches}: the models that pass
// the filter, and the filter.

const MOST_RIVALS = 3;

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

/** The name of a model's or a group's weakest condition, which opens its explanation. */
const weakestLink = (suite, row) =>
  link(weakestName(suite, row), () => explain(row, weakestName(suite, row), suite), "Why?");

function weakestSentence(suite, row) {
  if (!severalCounted(suite) || row.worst == null) return null;
  const score = figure(isGroup(row) ? weakest(row)[0] : weakest(row), suite.decimals);
  const remark = row.remark && `, ${row.remark}`;
  return ["It is weakest in ", weakestLink(suite, row), ` (${score}`, remark, ")."];
}

/** The first few rivals of the first row, each of which opens its comparison with that. */
function rivalLinks(suite, rows) {
  const rivals = rivalsOf(rows);
  const named = rivals
    .slice(0, MOST_RIVALS)
    .map((row) =>
      link(breakable(row.label), () => compare(suite, rows[0], row), "Compare the two"),
    );
  const rest = rivals.length - named.length;
  return listed(rest ? [...named, count(rest, "other")] : named);
}

function leaderCard(suite) {
  const [best, ...others] = suite.models;
  const isTied = rivalsOf(suite.models).length > 0;
  let verdict = "Without error bars, a small lead may be chance.";
  if (!others.length) verdict = "It is the only ranked model.";
  else if (isTied && best.ranks)
    verdict = ["These samples cannot tell it from ", rivalLinks(suite, suite.models), "."];
  else if (isTied) verdict = ["It shares the rank with ", rivalLinks(suite, suite.models), "."];
  else if (suite.models.every((model) => model.ranks))
    verdict = "It leads by more than the choice of samples explains.";
  const scores = [`${overallTitle(suite)} ${figure(best.value, suite.decimals)}. `];
  // With one counted condition, no column leads to an explanation.
  const where = weakestName(suite, best);
  const why =
    weakestSentence(suite, best) ??
    (writeupsOf(suite, best).length > 0 && link("See the explanation", () => explain(best, where)));
  const lines = [[...scores, why], verdict];
  const title = byWeakest(suite) ? "First by its weakest condition" : "First";
  return card(isTied ? `${title}, but tied` : title, best.label, ...lines);
}

function conditionCards(suite) {
  const { models, sign } = suite;
  const steady = models.reduce((a, b) => (sign * weakest(b) > sign * weakest(a) ? b : a));
  const times = suite.conditions.map((_, at) => models.filter((m) => m.worst === at).length);
  const most = Math.max(...times);
  const names = suite.conditions.filter((_, at) => times[at] === most).map(({ name }) => name);
  const share = `${most} of ${count(models.length, "model")}`;
  return [
    card("Best worst case", steady.label, weakestSentence(suite, steady)),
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
      fields: [
        numberField("Rank", (row) => row.rank),
        textField("Tied with best", (row) => (row.tied ? "yes" : null)),
      ],
    },
    rows.some((row) => row.ranks) &&
      rows.length > 1 && {
        title: "Range",
        class: "rank range-of-ranks",
        hint: "The ranks that the noise leaves open",
        key: ({ ranks }) => ranks && ranks[0] + ranks[1],
        cell: rankRange,
        fields: ["Best rank", "Worst rank"].map((name, n) =>
          numberField(name, (r) => r.ranks?.[n]),
        ),
      },
  ];
}

function weakestColumn(suite) {
  // The score that ranks is the one that needs its interval.
  const interval = (model) => (byWeakest(suite) ? model.intervals?.[model.worst] : null);
  return scoreColumn(suite, "Weakest", weakest, {
    class: "pair",
    hint: "The counted condition with the worst score. Click it for why.",
    sub: suite.models.some(interval) && "95% interval",
    cell: (model) => [
      pair(figure(weakest(model), suite.decimals), [
        weakestLink(suite, model),
        model.remark && small(model.remark),
      ]),
      interval(model) &&
        html("small", { class: "interval" }, span(interval(model), suite.decimals)),
    ],
    fields: [
      figureField("Weakest", weakest, suite.decimals),
      ...intervalFields("Weakest", interval, suite.decimals),
      textField("Weakest condition", (model) => weakestName(suite, model)),
      textField("On the weakest", (model) => model.remark),
    ],
  });
}

/** The amount has no sign, which would mean a loss for one metric and a gain for the next. */
function behindColumn(suite) {
  const amount = ({ behind }) => behind && Math.abs(behind[1]);
  const where = ({ behind }) => behind && suite.conditions[behind[0]].name;
  const trails = (model) =>
    countedOf(suite).some((at) => suite.sign * peerGaps(suite)[at][model.at] < 0);
  const otherwise = (model) => (trails(model) ? "equally everywhere" : "nowhere");
  return {
    title: "Behind peers",
    sub: "worse than their median",
    class: "pair",
    hint: "The condition in which it is furthest behind the median of the other models",
    sign: -1,
    key: (model) => amount(model) ?? (trails(model) ? null : 0),
    cell: (model) =>
      model.behind
        ? pair(`by ${figure(amount(model), suite.decimals)}`, [
            "in ",
            link(where(model), () => explain(model, where(model)), "Why?"),
          ])
        : html("span", { class: "condition" }, otherwise(model)),
    fields: [
      textField("Behind peers in", (model) => where(model) ?? `(${otherwise(model)})`),
      figureField("Worse than their median by", amount, suite.decimals),
    ],
  };
}

/** The titles and fields of mCE and its relative form, as far as the suite has them. */
function errorRatios(suite) {
  if (!suite.mceReference) return [];
  return [["mCE", "mce"], ...(baselineOf(suite) < 0 ? [] : [["Relative mCE", "relativeMce"]])];
}

/** The bars show the score that ranks. Their scale fits the rows, so that filtering zooms in. */
function rankingBars(suite, first, passing) {
  const at = (row) => (byWeakest(suite) ? row.worst : null);
  const score = (row, where) => (where == null ? (row.overall ?? row.value) : row.scores[where]);
  const value = (row) => (row.rank ? [score(row, at(row))].flat()[0] : null);
  const interval = (row) => (at(row) == null ? row.interval : row.intervals?.[at(row)]);
  return barColumn([first, ...passing], value, interval, suite.decimals, {
    guide: value(first),
    sub: byWeakest(suite) ? "the weakest condition" : undefined,
    strong: (row) => row.tied || row.rank === 1,
    seeds: (row) => (isGroup(row) ? seedsOf(suite, row).map((seed) => score(seed, at(row))) : []),
  });
}

function boardColumns(suite, passing) {
  const { models, decimals } = suite;
  const any = (field) => models.some((model) => model[field]);
  const [baseline, several, title] = [
    baselineOf(suite),
    severalCounted(suite),
    overallTitle(suite),
  ];
  const overall = scoreColumn(suite, title, (model) => model.value, {
    class: "score",
    sub: any("interval") && "95% interval",
    hint: suite.summary,
    cell: (model) => [
      figure(model.value, decimals),
      model.interval && small(span(model.interval, decimals)),
    ],
    fields: [
      figureField(title, (model) => model.value, decimals),
      ...intervalFields(title, (model) => model.interval, decimals),
    ],
  });
  const scores = [overall, rankingBars(suite, models[0], passing), several && weakestColumn(suite)];
  return [
    suite.models.length > 1 && tickColumn(suite),
    ...rankColumns(models),
    modelColumn(suite, { tags: true }),
    ...(byWeakest(suite) ? scores.reverse() : scores),
    several &&
      scoreColumn(suite, "Gap", (model) => model.gap, {
        sign: -1,
        hint: "How much worse the weakest condition is than the overall score",
      }),
    any("behind") && behindColumn(suite),
    baseline >= 0 &&
      scoreColumn(suite, suite.conditions[baseline].name, (model) => model.scores[baseline]),
    baseline >= 0 &&
      scoreColumn(suite, "rPC", (model) => model.rpc, { cell: (model) => figure(model.rpc, 3) }),
    ...errorRatios(suite).map(([name, field]) =>
      scoreColumn(suite, name, (model) => model[field], {
        sign: -1,
        cell: (model) => figure(model[field], 1),
      }),
    ),
    any("speed") && {
      title: "Speed",
      sub: "samples/s",
      hint: "Of one worker, without loading the model or waiting for samples to be read",
      sign: 1,
      key: ({ speed }) => speed?.[0],
      cell: ({ speed }) => (speed ? [speed[0], small(speedRemark(speed))] : UNDEFINED),
      fields: [
        numberField("Samples a second", ({ speed }) => speed?.[0]),
        textField("Device", ({ speed }) => speed && speedRemark(speed)),
      ],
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
    [
      severalCounted(suite) && "Click a condition to see why a model is weak there. ",
      suite.models.length > 1 && "Tick two models to compare them.",
    ],
    ...suite.notes,
    any("interval") &&
      "Range, 95% interval: the ranks and scores that other test samples might give. Training seeds are not covered.",
    any("behind") &&
      "Behind peers: where a model is furthest behind the median of the other models. " +
        "Most of them beat it there. It is not tested, and may be noise.",
    ...ratioGlossary(suite),
    explanationsCut(suite),
  ]);
}

/** What a reader must know before trusting the ranks. */
function notices(suite) {
  const absent = suite.unranked.length;
  const why = link("See why", () => goToView({ view: "unranked" }));
  const which = link("See which", () => goToView({ view: "stopped" }));
  return [
    suite.race && html("p", { class: "selection" }, `${suite.race} `, which),
    suite.selection && html("p", { class: "selection" }, suite.selection),
    suite.optimism && html("p", { class: "notice" }, suite.optimism),
    absent > 0 && html("p", { class: "notice" }, `Not ranked: ${count(absent, "model")}. `, why),
  ];
}

function boardView(suite, { models }) {
  const several = severalCounted(suite) && suite.models.length > 1;
  return [
    html("div", { class: "cards" }, leaderCard(suite), several && conditionCards(suite)),
    notices(suite),
    table("Leaderboard", boardColumns(suite, models), models, { kind: "board" }),
    glossary(suite),
  ];
}
