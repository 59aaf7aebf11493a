// The one dialog, which shows what the address names: a row, an explanation or a comparison.

let dialog = null;

/** A dialog for another suite's row, as from the overview, takes the page to that suite. */
function openDialog(changes, suite = current().suite) {
  const moved = suite === current().suite ? {} : movedTo({ suite: suite.reference, view: null });
  go({ ...moved, ...cleared(isOfDialog), ...changes });
}

const rowKeys = (row) => (isGroup(row) ? { group: row.label } : { model: row.label });
const openRow = (row, suite) => openDialog(rowKeys(row), suite);
const closeDialog = () => go(cleared(isOfDialog));

const explainSlice = (model, axis, value) =>
  openDialog({ ...rowKeys(model), explain: value, "open.axis": axis });

function explain(row, condition, suite = current().suite) {
  const single = isGroup(row) && row.members.length === 1 ? seedsOf(suite, row)[0] : row;
  openDialog({ ...rowKeys(single), explain: condition }, suite);
}

/** Its {title, content}, or null if the address asks for no dialog. */
function dialogNamed(suite) {
  const [model, group, condition] = ["model", "group", "explain"].map((key) => place.get(key));
  const absent = (what) => ({
    title: "Not in this report",
    content: note(
      `The link asks for ${what}, which ${suite?.reference ?? "this page"} does not have.`,
    ),
  });
  if (place.has("compare")) {
    const sides = tickedSides(suite);
    if (sides.length === 2) return comparisonDialog(suite, sides);
    return absent(`ranks for both ${place.get("a")} and ${place.get("b")}`);
  }
  if (!model && !group) return null;
  const row = (model ? suite?.rows : suite?.groups)?.find(
    ({ label }) => label === (model ?? group),
  );
  if (!row) return absent(model ? `the model ${model}` : `the group ${group}`);
  if (model && !row.rank) return { title: row.label, content: unrankedTable([row], "open.") };
  if (!condition) return (model ? modelDetails : groupDetails)(suite, row);
  const axis = model && place.get("open.axis");
  if (axis)
    return (
      sliceExplanation(suite, row, axis, condition) ??
      absent(`its score where ${axis} is ${condition}`)
    );
  const explained = (model ? modelExplanation : groupExplanation)(suite, row, condition);
  return explained ?? absent(`the condition ${condition}`);
}

function drawDialog(suite) {
  const named = dialogNamed(suite);
  if (!named) {
    const closing = dialog;
    dialog = null;
    closing?.close();
    closing?.remove();
    return;
  }
  // One element stays open from dialog to dialog, so that the focus goes back to where it was.
  dialog ??= html("dialog", {
    oncancel: (event) => {
      event.preventDefault();
      closeDialog();
    },
    onclose: (event) => event.target === dialog && closeDialog(),
    onclick: (event) => event.target === dialog && closeDialog(),
  });
  const close = html("button", { class: "plain-button close", onclick: closeDialog }, "Close");
  const title = html("h2", { class: "title" }, named.title);
  fill(
    show(dialog, html("div", {}, close, title, named.content)),
    { "aria-label": named.title },
    [],
  );
  if (!dialog.isConnected) document.body.appendChild(dialog).showModal();
  dialog.scrollTop = 0;
  close.focus();
}
