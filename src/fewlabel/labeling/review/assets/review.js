const $ = (id) => document.getElementById(id);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const percent = (share) => `${Math.round(100 * share)}%`;
const KEYS = "1234567890";
let mode = "label";
let view = null;
let busy = false;

// One request at a time, so that a key never answers for an item that is not on the screen yet.
async function send(action, done = "", newMode = mode) {
  if (busy) return;
  busy = true;
  document.body.dataset.busy = "true";
  say(action.do === "refit" ? "Refitting…" : "");
  try {
    const response = await fetch("act", { method: "POST", body: JSON.stringify({ mode: newMode, ...action }) });
    if (response.ok) {
      [view, mode] = [await response.json(), newMode];
      show();
      say(done);
    } else say(`Not done. ${await response.text()}`, true);
  } catch {
    say("Not saved: the server has stopped. Run fewlabel review again; earlier answers are kept.", true);
  }
  busy = false;
  document.body.dataset.busy = "false";
}

function say(message, failed = false) {
  Object.assign($("status"), { textContent: message, className: failed ? "failed" : "" });
}

function answer(label) {
  if (view?.item) send({ do: "answer", id: view.item.id, label }, label ? `Saved as ${label}.` : "Skipped.");
}

function shown(item) {
  if (!item) return mode === "check" ? "All checked. The estimate now counts them." : "Nothing is left to suggest.";
  if (item.words !== null) return item.words;
  const src = `item/${item.row}?${encodeURIComponent(item.id)}`;
  return view.kind === "audio" ? element("audio", { src, controls: true, autoplay: true }) : element("img", { src, alt: item.id });
}

function showEstimate({ estimate, earlier_estimate: earlier }) {
  $("accuracy").textContent = estimate ? percent(estimate.accuracy) : "–";
  if (!estimate) return;
  Object.assign($("interval").style, { left: percent(estimate.low), width: percent(estimate.high - estimate.low) });
  $("point").style.left = percent(estimate.accuracy);
  $("estimate").textContent = [
    `Probably ${percent(estimate.low)} to ${percent(estimate.high)}.`,
    estimate.basis === "checks" ? `Right on ${estimate.right} of ${estimate.checked} checked.` : "",
    earlier ? `Before the refit: ${percent(earlier.accuracy)} (${percent(earlier.low)} to ${percent(earlier.high)}).` : "",
  ].join(" ");
}

function show() {
  const { item, classes } = view;
  $("name").textContent = view.name;
  for (const name of ["label", "check"]) $(`mode-${name}`).setAttribute("aria-pressed", mode === name);
  $("item").replaceChildren(shown(item));
  $("id").textContent = item?.id ?? "";
  $("reason").textContent = !item ? "" : mode === "check" ? "What is this? The model's guess is hidden." : `Why this one: ${item.reason}.`;
  $("accept").hidden = !item?.guess;
  $("accept").lastElementChild.textContent = item?.guess ? `Accept ${item.guess} (${percent(item.confidence)})` : "";
  $("classes").replaceChildren(...classes.slice(0, classes.length > 20 ? 0 : 20).map((name, place) => {
    const button = element("button", { onclick: () => answer(name), disabled: !item });
    button.append(place < KEYS.length ? element("kbd", { textContent: KEYS[place] }) : "", ` ${name}`);
    return button;
  }));
  $("known").replaceChildren(...classes.map((value) => element("option", { value })));
  $("skip").disabled = !item;
  $("undo").disabled = !view.answered;
  $("more").hidden = mode !== "check" || view.answered < view.check_goal;
  $("counts").textContent = mode === "check"
    ? `${view.answered} of ${view.check_goal} checked. Checks never train the model.`
    : `${view.answered} answered, ${view.unused} waiting for a refit.`;
  showEstimate(view);
}

const actions = {
  accept: () => view?.item?.guess && answer(view.item.guess),
  skip: () => answer(""),
  undo: () => send({ do: "undo" }, "Taken back."),
  refit: () => send({ do: "refit" }, "Refitted."),
  more: () => send({ do: "more" }),
  "mode-label": () => send({ do: "view" }, "", "label"),
  "mode-check": () => send({ do: "view" }, "", "check"),
};
for (const [id, action] of Object.entries(actions)) $(id).onclick = action;

$("other").onsubmit = (event) => {
  event.preventDefault();
  if (busy || !$("typed").value.trim()) return;
  answer($("typed").value.trim());
  $("typed").value = "";
  $("typed").blur();
};

document.onkeydown = (event) => {
  if (event.target === $("typed")) return event.key === "Escape" ? $("typed").blur() : undefined;
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || !view) return;
  if (event.key === "Enter" && event.target.matches("button:focus-visible")) return;
  const key = event.key.toLowerCase();
  const named = { enter: "accept", s: "skip", u: "undo", r: "refit", l: "mode-label", c: "mode-check" }[key];
  const button = $("classes").children[KEYS.indexOf(key)];
  if (!named && !button && key !== "n") return;
  event.preventDefault();
  if (named) actions[named]();
  else if (button) button.click();
  else $("typed").focus();
};
document.onclick = (event) => event.detail && event.target.closest("button")?.blur();

send({ do: "view" });
