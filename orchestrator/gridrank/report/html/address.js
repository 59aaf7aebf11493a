// The address holds all that the page shows, so that a link, a reload and Back all find it again.

let place = new URLSearchParams();
let typedIn = null;

const isOfDialog = (key) => /^(model|group|explain|compare|open\..*)$/.test(key);
const isOfFrame = (key) => /^(suite|view|filter|a|b|theme)$/.test(key);
/** The rest belongs to the view: its sorting and its choices. */
const isOfView = (key) => !isOfDialog(key) && !isOfFrame(key);

const partOf = (address, belongs) => [...address].filter(([key]) => belongs(key));
const cleared = (belongs) => Object.fromEntries(partOf(place, belongs).map(([key]) => [key, null]));

/**
 * Write changes into the address, and draw nothing. A null removes its key.
 * `typed` names a text box, whose keystrokes together are one step back.
 */
function keep(changes, typed = null) {
  const next = new URLSearchParams(place);
  for (const [key, value] of Object.entries(changes)) {
    if (value) next.set(key, value);
    else next.delete(key);
  }
  if (`${next}` === `${place}`) return;
  const text = `${next}`.replaceAll("%2F", "/").replaceAll("%40", "@");
  try {
    history[typed && typed === typedIn ? "replaceState" : "pushState"](null, "", `#${text}`);
  } catch {
    // A sandboxed frame has no address to keep.
  }
  [place, typedIn] = [next, typed];
}

function go(changes, typed) {
  const before = place;
  keep(changes, typed);
  draw(before);
}

function readAddress() {
  const before = place;
  [place, typedIn] = [new URLSearchParams(location.hash.slice(1)), null];
  return before;
}

/** An option has an `id` for the address and a `text`. The first is the default. */
const picked = (key, options) => options.find(({ id }) => id === place.get(key)) ?? options[0];

function choice(name, key, options, changed) {
  const onchange = ({ target }) => {
    keep({ [key]: target.selectedIndex ? options[target.selectedIndex].id : null });
    changed();
  };
  const chosen = picked(key, options);
  const items = options.map((own) => html("option", { selected: own === chosen }, own.text));
  const select = html("select", { onchange, "aria-label": name }, items);
  return html("label", { class: "choice" }, name, select);
}

/** Controls above a body that `drawBody` makes anew, so that a control keeps the focus. */
function controlled(controls, drawBody) {
  const body = html("div");
  const redraw = () => show(body, drawBody());
  const bar = html("div", { class: "controls" }, controls(redraw));
  redraw();
  return [bar, body];
}
