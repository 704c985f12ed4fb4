const data = JSON.parse(document.getElementById("data").textContent);
const tip = document.getElementById("tip");

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function preview(item) {
  if (!item.preview) return "";
  if (data.kind === "images") return element("img", { src: item.preview, alt: item.id });
  if (data.kind === "audio") return element("audio", { src: item.preview, controls: true, preload: "none" });
  return element("div", { textContent: item.preview });
}

for (const figure of document.querySelectorAll("[data-row]")) figure.prepend(preview(data.items[figure.dataset.row]));

function showTip({ points, event }) {
  const item = data.items[points[0].customdata];
  const verdict = `${item.label}, ${Math.round(100 * item.confidence)}%, ${item.status}`;
  tip.replaceChildren(preview(item), element("b", { textContent: verdict }), element("div", { textContent: item.id, className: "faint" }));
  tip.hidden = false;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${Math.max(0, Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4))}px`;
}

for (const chart of data.charts) {
  const place = document.getElementById(`chart-${chart.name}`);
  if (chart.layout.height) place.style.height = `${chart.layout.height}px`;
  const layout = {
    margin: { l: 40, r: 10, t: 10, b: 36 },
    font: { family: "system-ui, sans-serif", size: 12 },
    colorway: ["#2a7ab0", "#e6a117", "#3b9a6e", "#c8453b", "#7d5fb2"],
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hovermode: "closest",
    dragmode: false,
    ...chart.layout,
  };
  Plotly.newPlot(place, chart.traces, layout, { responsive: true, displayModeBar: false });
  if (chart.name === "map") {
    place.on("plotly_hover", showTip);
    place.on("plotly_unhover", () => (tip.hidden = true));
  }
}
