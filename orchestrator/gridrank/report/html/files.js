// Text that leaves the page, for the clipboard or as a file.

async function copyText(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page that is served without HTTPS has only the older way.
    const write = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
      event.stopImmediatePropagation();
    };
    addEventListener("copy", write, true);
    const done = document.execCommand("copy");
    removeEventListener("copy", write, true);
    return done;
  }
}

/** It says for a moment whether it has worked. */
function copyButton(text, name, content) {
  const said = html("span", { class: "said", "aria-live": "polite" });
  const onclick = async () => {
    said.textContent = (await copyText(content())) ? "Copied" : "The browser refused";
    setTimeout(() => show(said), 2000);
  };
  return [html("button", { class: "link", "aria-label": name, onclick }, text), said];
}

/** `title` names the file, with the suite that is open. */
function downloadButton(text, title, { extension, type }, content) {
  const onclick = () => {
    const words = `${current().suite?.reference ?? "overview"} ${title}`.toLowerCase();
    const name = words.replace(/[^\p{L}\p{N}_@]+/gu, "-").slice(0, 100);
    const href = URL.createObjectURL(new Blob([content()], { type: `${type};charset=utf-8` }));
    html("a", { href, download: `${name}.${extension}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  return html("button", { class: "link", "aria-label": `Download ${text}`, onclick }, text);
}

const commandBox = (line) =>
  html(
    "div",
    { class: "command" },
    code(line),
    html(
      "span",
      {},
      copyButton("Copy", "Copy the command", () => line),
    ),
  );
