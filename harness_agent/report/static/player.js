// A rollout's video, with boxes over it and a timeline under it.

const findingsOf = (skill) => skill.questions.flatMap((question) => question.findings);
const framesOf = (finding) => (finding.evidence ?? []).filter((leaf) => leaf.kind === "frame");

const boxesOf = (leaf) =>
  leaf.boxes.map(([left, top, right, bottom]) =>
    h("span.box", {
      style: { left: percent(left), top: percent(top), width: percent(right - left), height: percent(bottom - top) },
    }),
  );

/** The moment that shows a finding: a frame with boxes in or near its span, or else the span's start. */
function momentOf(finding, duration) {
  const frames = framesOf(finding);
  const [start, end] = finding.span ?? [0, duration];
  const outside = ({ time }) => Math.max(0, start - time, time - end);
  const boxed = frames.filter((leaf) => leaf.boxes.length && outside(leaf) < 1);
  if (boxed.length) return boxed.sort((a, b) => outside(a) - outside(b) || a.time - b.time)[0].time;
  // A finding about the whole video has no start to speak of. Its last frame is the one that it points to.
  return start === 0 && end >= 0.95 * duration && frames.length ? frames.at(-1).time : start;
}

/** The stored copy of a rollout's video, or the reason why it can't be shown. */
function videoOf({ home, tree }) {
  const video = h("video", { preload: "metadata", playsinline: true });
  const stage = h("div.stage", video);
  const shape = (width, height) => width && stage.style.setProperty("--aspect", width / height);
  const say = (words) => fill(stage, h("p", words));
  video.muted = true;
  video.addEventListener("loadedmetadata", () => shape(video.videoWidth, video.videoHeight));
  video.addEventListener("error", () => say(`${tree.video.playback} is gone, or this browser can't play it.`));
  shape(tree.video.width, tree.video.height);
  if (tree.video.playback) video.src = fileUrl(home + tree.video.playback);
  else say("The run holds no copy of this video.");
  return { video, stage };
}

/** Call `tick` whenever a video's time changes, and on every screen frame while it plays. */
function follow(video, tick) {
  let request;
  const run = () => {
    tick(video.currentTime);
    cancelAnimationFrame(request);
    if (!video.paused && video.isConnected) request = requestAnimationFrame(run);
  };
  for (const event of ["play", "pause", "seeked"]) video.addEventListener(event, run);
}

/** `pick(node)` is called when a finding on the timeline is clicked, and `tick(time)` as time moves. */
function player(rollout, pick, tick) {
  const { video: facts, task, root } = rollout.tree;
  const { video, stage } = videoOf(rollout);
  const duration = facts.duration || 1;
  const period = duration / Math.max(1, facts.frames - 1);
  const placed = ([start, end]) => ({
    left: `min(${percent(start / duration)}, 100% - 9px)`,
    width: percent((end - start) / duration),
  });
  let cited = [];

  const overlay = h("div.overlay");
  const clock = h("span.clock");
  const playhead = h("div.playhead");
  const toggle = () => (video.paused ? video.play().catch(() => show(video.currentTime)) : video.pause());
  const play = h("button.play", { onclick: toggle }, "Play");
  const scrubber = h("input", {
    type: "range",
    max: duration,
    step: "any",
    "aria-label": "Time",
    oninput: () => seek(scrubber.valueAsNumber),
  });

  function show(time) {
    // A box belongs to one frame. It lingers while playing, or nobody would see it.
    const reach = video.paused ? period / 2 + 0.005 : 0.25;
    fill(overlay, cited.filter((leaf) => Math.abs(leaf.time - time) <= reach).map(boxesOf));
    clock.textContent = `${Math.min(time, duration).toFixed(2)} / ${facts.duration.toFixed(2)} s`;
    play.textContent = video.paused ? "Play" : "Pause";
    playhead.style.left = percent(Math.min(1, time / duration));
    scrubber.value = time;
    tick(Math.min(time, duration));
  }

  function seek(time) {
    time = Math.min(duration, Math.max(0, time));
    video.pause();
    video.currentTime = time + 0.002; // Times are rounded, and one that falls short shows the frame before.
    show(time);
  }

  const lane = (title, items) => [h("div.name", { title }, title), h("div.lane", items)];
  const keys =
    task.commands.length === facts.chunks.length &&
    task.commands.map((command, index) =>
      h(
        "button.chunk",
        {
          style: placed(facts.chunks[index]),
          title: `${command.chunk_id}: ${command.keys.join("+") || command.text}`,
          onclick: () => seek(facts.chunks[index][0]),
        },
        command.keys.length ? keycaps(command) : command.text,
      ),
    );
  const marks = new Map();
  const span = (finding) => finding.span ?? [0, duration];
  const length = (finding) => span(finding)[1] - span(finding)[0];
  const throughout = (finding) => length(finding) >= 0.95 * duration;
  // Faults lie over sound findings, and short marks over long ones, so that each can be clicked.
  const lowestFirst = (a, b) =>
    throughout(b) - throughout(a) || !b.fault - !a.fault || length(b) - length(a) || b.value - a.value;
  const lanes = byImportance(root.skills).map((skill) => {
    // Sound findings are marked only where they answer what the case asked.
    const asked = (question) => skill.role === "core" && !question.gate;
    const shown = skill.questions.flatMap((q) =>
      q.findings.filter((f) => !f.pruned && (f.fault || (asked(q) && f.span))),
    );
    return lane(
      skillTitle(skill.id),
      shown.sort(lowestFirst).map((finding) => {
        const title = `${figure(finding.value)} ${rollout.titleOf(finding)}`;
        const mark = h(`button.mark.${grade(finding.value)}`, {
          style: placed(span(finding)),
          title,
          onclick: () => pick(finding),
        });
        mark.classList.toggle("throughout", throughout(finding));
        return marks.set(finding, mark).get(finding);
      }),
    );
  });
  const scale = ticks([0, duration], 7).map((time) => h("span", { style: { left: percent(time / duration) } }, time));

  stage.append(overlay);
  stage.addEventListener("click", toggle);
  follow(video, show);
  show(0);
  const step = (frames, label, sign) =>
    h(
      "button",
      { "aria-label": label, title: label, onclick: () => seek(scrubber.valueAsNumber - 0.002 + frames * period) },
      sign,
    );
  const element = h(
    "div.player",
    h("div.screen", stage),
    h(
      "div.timeline",
      h("div.row.transport", play, step(-1, "Previous frame", "‹"), step(1, "Next frame", "›")),
      scrubber,
      keys.length > 0 && lane("Commanded", keys),
      lanes,
      clock,
      h("div.scale", scale),
      h("div.ruler", playhead),
    ),
  );

  /** Go to a finding's moment, or to one of its frames, and show its boxes. */
  function showFinding(finding, leaf) {
    cited = framesOf(finding);
    marks.forEach((mark, its) => mark.classList.toggle("picked", its === finding));
    seek(leaf?.time ?? (finding.kind === "finding" ? momentOf(finding, duration) : scrubber.valueAsNumber));
  }
  return { element, seek, showFinding };
}
