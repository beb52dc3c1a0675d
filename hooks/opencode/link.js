// Starts the Python child, restarts it if it dies, and exchanges JSON lines with it.
import { spawn } from "node:child_process"
import { createInterface } from "node:readline"

const REPLY_MS = 60_000
const MAX_QUICK_DEATHS = 3

export const MARK = "ralph_loop"

export function complaint(message) {
  return { title: "ralph-loop", message, variant: "error", duration: 15_000 }
}

export function connect(python, facts, perform, complain) {
  const waiting = new Map()
  let child
  let lastId = 0
  let quickDeaths = 0
  let closed = false

  function start() {
    const started = Date.now()
    const { pid, execPath: program, argv } = process
    const host = JSON.stringify({ pid, program, argv: argv.slice(2), ...facts })
    const own = spawn(python, ["-E", "-P", "-m", "ralph_loop.hosts.opencode", host], {
      windowsHide: true,
    })
    let stderr = ""
    const died = (cause) => {
      if (child !== own || closed) return
      child = undefined
      quickDeaths = Date.now() - started < 2000 ? quickDeaths + 1 : 0
      if (quickDeaths < MAX_QUICK_DEATHS) return start()
      const failure = `Its Python process will not run (${cause}). Run \`ralph-loop doctor\`.`
      complain(failure)
      for (const { settle } of waiting.values()) settle({ failure })
    }
    child = own
    own.on("error", (error) => died(error.message))
    own.on("close", (status) => died(stderr.trim().split("\n").pop() || `exit ${status}`))
    own.stdin?.on("error", () => {}) // "close" reports it
    own.stderr?.on("data", (chunk) => (stderr = (stderr + chunk).slice(-2000)))
    if (own.stdout) createInterface({ input: own.stdout }).on("line", (line) => receive(own, line))
    for (const { message } of waiting.values()) send(own, message)
  }

  function send(to, message) {
    to?.stdin?.write(JSON.stringify(message) + "\n")
  }

  async function receive(from, line) {
    if (!line.startsWith("{")) return // an interpreter's start-up noise
    const { id, call, method, options, ...reply } = JSON.parse(line)
    if (id) return waiting.get(id)?.settle(reply)
    try {
      const { data, error } = await perform(method, options)
      if (call) send(from, { call, data, error })
    } catch (error) {
      send(from, { call, error: error?.message || JSON.stringify(error) })
    }
  }

  function ask(hook, input, { patient } = {}) {
    return new Promise((resolve) => {
      const message = { id: ++lastId, hook, input }
      const overdue = () => {
        const failure = "Its Python process did not answer, and is being restarted."
        complain(failure)
        settle({ failure })
        child?.kill("SIGKILL")
      }
      const timer = patient ? undefined : setTimeout(overdue, REPLY_MS)
      const settle = (reply) => {
        clearTimeout(timer)
        waiting.delete(message.id)
        resolve(reply)
      }
      waiting.set(message.id, { message, settle })
      child ? send(child, message) : start()
    })
  }

  async function close() {
    closed = true
    for (const { settle } of waiting.values()) settle({})
    if (!child) return
    child.stdin.end()
    await new Promise((resolve) => {
      child.on("close", resolve)
      setTimeout(resolve, 2000).unref()
    })
  }

  // Throwing is the one way to keep a message from the model. Only our own commands fail that way.
  async function vet(hook, input, ours) {
    const reply = await ask(hook, input)
    if (reply.stderr) console.error(reply.stderr)
    const stop = reply.stop ?? (ours && reply.failure)
    if (stop) throw new Error(stop)
    return reply
  }

  start()
  const tell = (hook, input) => send(child, { hook, input })
  return { ask, vet, tell, close, running: () => Boolean(child) }
}
