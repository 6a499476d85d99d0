// Draws the plotly figures that the page holds as JSON. The body gets data-ready once all of them are there.

const CONFIG = { responsive: true, displayModeBar: false, showTips: false };

async function drawFigures() {
  for (const spec of document.querySelectorAll(".figure > .spec")) {
    await new Promise((resume) => setTimeout(resume));
    const { data, layout } = JSON.parse(spec.textContent);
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
  document.body.dataset.ready = "true";
});
