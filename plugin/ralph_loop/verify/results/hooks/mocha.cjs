// A root hook for Mocha, which reports each test once all have run.
const fs = require("fs")
const path = require("path")

function write(root, file) {
  const report = { tests: [], stopped_early: false }
  const visit = (suite) => {
    const hooks = [suite._beforeAll, suite._beforeEach, suite._afterEach, suite._afterAll].flat()
    for (const test of [...suite.tests, ...hooks.filter((hook) => hook && hook.isFailed())]) {
      const name = [test.file, ...test.titlePath()].join("::")
      const status = test.isPending() ? "skipped" : test.state
      if (status) report.tests.push([name, status, String((test.err && test.err.stack) || "")])
      else report.stopped_early = true
    }
    suite.suites.forEach(visit)
  }
  visit(root)
  fs.writeFileSync(file, JSON.stringify(report))
}

exports.mochaHooks = {
  afterAll() {
    const root = this.test.parent
    const file = path.join(__dirname, `${process.pid}-${Math.random()}.results`)
    write(root, file)
    // The project's own root hooks may still fail. A parallel worker is ended without an exit.
    if (!process.env.MOCHA_WORKER_ID) process.on("exit", () => write(root, file))
  },
}
