// The worst instance of a cause or a note: finding its rows, describing it and marking it.

// `scene` is what scenes.py says about it. The subject of a pause is the idle time, not the call that ends it.
function findWorst(run, key, scene) {
  const find = (row) => row && run.find(row);
  const pause = scene.pause && run.idleWithin(scene.spans, scene.pause.device);
  return {
    ...scene,
    key,
    subject: pause ?? find(scene.subject),
    endedBy: pause && find(scene.subject),
    others: pause ? [] : scene.others.map(find),
    blocker: find(scene.blocker),
    notAwaited: find(scene.notAwaited),
    stretches: scene.spans.length ? scene.spans : [scene.range],
  };
}

// Lines of text, the first of which is a title.
function describeWorst({ key, text, subject, endedBy, notAwaited }, scenes) {
  const title = `Worst of ${key}: ${text}`;
  if (!subject) return [title];
  if (notAwaited) {
    const [download, kernel] = [subject, notAwaited].map((op) => `${nameOf(op)} (${placeOf(op)})`);
    return [title, download, `not ordered after: ${kernel}`];
  }
  return [title, ...describe(subject, scenes), ...(endedBy ? [`until: ${nameOf(endedBy)}`] : [])];
}

function paintWorst(context, panel, { key, spans, label, subject, others, blocker, notAwaited }) {
  const [{ axis, height }, { theme }] = [panel, panel.viewer];
  const colour = theme.looks[key]?.fill ?? theme.readable("#c2183c");
  const boxes = spans.map(([start, end]) => axis.box(start, end));
  for (const [left, width] of boxes) {
    context.fillStyle = `${colour}1f`;
    context.fillRect(left, 0, width, height);
    for (const x of [left, left + width]) paintLine(context, [x, 0], [x, height], colour, { dash: [2, 3] });
  }
  if (blocker) panel.outline(context, blocker, colour, [3, 2]);
  for (const item of [subject, notAwaited, ...others].filter(Boolean)) panel.outline(context, item, colour);
  if (subject && notAwaited) {
    const [from, to] = [panel.point(notAwaited, endOf(notAwaited)), panel.point(subject, startOf(subject))];
    paintLine(context, from, to, colour, { width: 2, dash: [6, 4], head: 9 });
  }
  const seen = boxes.filter(([left, width]) => left < axis.width && left + width > 0);
  if (!seen.length) return;
  context.font = `bold 12px ${FONT}`;
  const [[left, width], half] = [seen.sort((a, b) => b[1] - a[1])[0], context.measureText(label).width / 2 + 5];
  const x = clamp(left + width / 2, half, axis.width - half);
  context.fillStyle = colour;
  context.fillRect(x - half, 0, 2 * half, 16);
  Object.assign(context, { fillStyle: theme.paper, textAlign: "center" }).fillText(label, x, 8.5);
}
