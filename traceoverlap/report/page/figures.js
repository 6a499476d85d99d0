// Draws the plotly figures that the page holds as JSON. The body gets data-ready once all of them are there.

const CONFIG = { responsive: true, displayModeBar: false, showTips: false };
const darkScreen = matchMedia("(prefers-color-scheme: dark)");

// On a dark screen, the paper goes, and every colour that would be too dark to see gets lighter.
function themed(text) {
  const lighter = (pair) => Math.round((parseInt(pair, 16) + 2 * 255) / 3).toString(16);
  const brightness = (colour) =>
    [0.3, 0.6, 0.1].reduce((sum, weight, at) => sum + weight * parseInt(colour.substr(1 + 2 * at, 2), 16), 0);
  return JSON.parse(text, (key, value) => {
    if (!darkScreen.matches || !/color$|^\d+$/.test(key)) return value;
    if (value === "white") return "#161b22";
    if (key === "gridcolor") return "#303843";
    return /^#[\da-f]{6}$/.test(value) && brightness(value) < 105 ? value.replace(/[\da-f]{2}/g, lighter) : value;
  });
}

async function drawFigures() {
  for (const spec of document.querySelectorAll(".figure > .spec")) {
    await new Promise((resume) => setTimeout(resume));
    const { data, layout } = themed(spec.textContent);
    await Plotly.react(spec.previousElementSibling, data, layout, CONFIG);
  }
}

// Plotly takes longer to start than the timeline takes to draw, so it waits as plain text until the timeline is there.
addEventListener("DOMContentLoaded", async () => {
  await Promise.all([...document.querySelectorAll(".traceoverlap-timeline")].map((viewer) => viewer.queue));
  await new Promise((resume) => setTimeout(resume, 50));
  const script = document.createElement("script");
  script.text = document.getElementById("plotly").text;
  document.body.append(script);
  await drawFigures();
  darkScreen.addEventListener("change", drawFigures);
  document.body.dataset.ready = "true";
});
