// Loads into each Node.js that a check starts. If that is a test runner, it is asked for a report.
const fs = require("fs")
const path = require("path")

const runner = /(?:^|[\\/])_?(jest|vitest|mocha)(?:\.[cm]?js)?$/.exec(process.argv[1] || "")
if (runner && process.env.RALPH_LOOP_RESULTS && require("worker_threads").isMainThread) {
  const { only, variables } = require("./request.json")
  // This hides us from whatever the tests start.
  for (const [name, [ours, theirs]] of Object.entries(variables)) {
    if (process.env[name] !== ours) continue
    if (theirs === null) delete process.env[name]
    else process.env[name] = theirs
  }
  const given = (pattern) => process.argv.slice(2).some((word) => pattern.test(word))
  const report = path.join(__dirname, `${process.pid}.jest`)
  const titles = only.map((name) => name.split("::").pop().replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"))
  const configured = () =>
    runner[1] === "vitest" &&
    fs
      .readdirSync(".")
      .filter((name) => /^vite(st)?\.config\./.test(name))
      .some((name) => /outputFile|junit/.test(fs.readFileSync(name, "utf8")))
  const added = []
  if (runner[1] === "mocha") added.push(`--require=${path.join(__dirname, "mocha.cjs")}`)
  else if (given(/^--(json|outputFile$|outputFile=|outputFile\.json)/) || configured()) {
    // The user's own report must stay where it is.
  } else if (runner[1] === "jest") added.push("--json", `--outputFile=${report}`)
  else {
    if (!given(/^--reporter/)) added.push("--reporter=default")
    added.push("--reporter=json", `--outputFile.json=${report}`)
  }
  if (titles.length && !given(/^(-[tgfi]$|--(testNamePattern|f?grep|invert))/))
    added.push(`--${runner[1] === "mocha" ? "grep" : "testNamePattern"}=(?:${titles.join("|")})$`)
  const end = process.argv.indexOf("--", 2)
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...added)
}
