// Each class's score, across the best models or across one model's conditions.

const COMPARED_MODELS = 12;

/** A model's class scores overall (null) or in a condition, if the page has room for them. */
const classScores = (suite, model, at) =>
  suite.classes?.scores[model.at]?.[at == null ? 0 : at + 1];

function classesView(suite, { models }) {
  const { measure, names } = suite.classes;
  const places = [null, ...suite.conditions.keys()];
  const placeName = (at) => suite.conditions[at]?.name ?? "overall";
  const scoreIn = (model, at) => (at == null ? model.value : model.scores[at]);
  const comparisons = [
    { id: "overall", text: "Models, overall", at: null },
    ...suite.conditions.map(({ name }, at) => ({
      id: `in ${name}`,
      text: `Models in ${name}`,
      at,
    })),
    ...models
      .filter((model) => places.every((at) => classScores(suite, model, at)))
      .map((model) => ({ id: `of ${model.label}`, text: `Conditions of ${model.label}`, model })),
  ];

  function bestIn(at) {
    const scored = models.filter((model) => scoreIn(model, at) != null);
    scored.sort((a, b) => suite.sign * (scoreIn(b, at) - scoreIn(a, at)));
    const wanted = scored.slice(0, COMPARED_MODELS);
    const held = wanted.filter((model) => classScores(suite, model, at));
    const where = at == null ? "overall" : `in ${placeName(at)}`;
    const remarks = [
      scored.length > wanted.length
        ? `The best ${wanted.length} models ${where}. Use the model filter to see others. `
        : `The best model ${where} is first. `,
      held.length < wanted.length &&
        `To stay small, this page lacks the class scores of ${wanted.length - held.length} of these. ` +
          "gridrank compare lists the classes that differ between any two models.",
    ];
    return { shown: held.map((model) => ({ title: model.label, model, at })), remarks };
  }

  function drawBody() {
    const { model: only, at: where } = picked("classes", comparisons);
    const { shown, remarks } = only
      ? { shown: places.map((at) => ({ title: placeName(at), model: only, at })), remarks: [] }
      : bestIn(where);
    const values = shown.map(({ model, at }) => classScores(suite, model, at));
    const scale = absoluteScale(values.flat(), 1, 3);
    const columns = shown.map(({ title, model, at }, n) =>
      heatColumn(title, (row) => values[n][row], scale, 1, {
        sub: `${suite.metric} ${figure(scoreIn(model, at), suite.decimals)}`,
        open: () => (at == null ? openRow(model) : explain(model, placeName(at))),
      }),
    );
    const matches = matcher(place.get("class") ?? "", new Set());
    const rows = shown.length ? [...names.keys()].filter((n) => matches({ label: names[n] })) : [];
    const name = textColumn("Class", (n) => names[n], { class: "name" });
    const label = `${measure} by class: ${picked("classes", comparisons).text}`;
    return [
      scaleKey(scale, `${measure} of each class`),
      (shown.length > 0 || !models.length) &&
        table(label, [name, ...columns], rows, { kind: "map" }),
      note(remarks),
    ];
  }

  function controls(redraw) {
    const oninput = (event) => {
      keep({ class: event.target.value }, "class");
      redraw();
    };
    const search = {
      type: "search",
      placeholder: "Filter classes",
      "aria-label": "Filter classes",
    };
    return [
      choice("Compare", "classes", comparisons, redraw),
      html("input", { ...search, value: place.get("class"), oninput }),
    ];
  }

  return controlled(controls, drawBody);
}
