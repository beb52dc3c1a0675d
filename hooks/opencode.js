// ralph-loop bridge. `ralph-loop install` writes this file; edits here are lost.
// It passes OpenCode's hooks to one Python child, and that child's calls to OpenCode's client.
import { spawn } from "node:child_process"
import { createInterface } from "node:readline"

const SETUP = {}

const REPLY_MS = 60_000
const MAX_QUICK_DEATHS = 3
const MARK = "ralph_loop"

function connect({ client, directory }, complain) {
  const waiting = new Map()
  let child
  let lastId = 0
  let quickDeaths = 0
  let closed = false

  function start() {
    const started = Date.now()
    const host = JSON.stringify({ pid: process.pid, argv: process.argv.slice(2), directory })
    const own = spawn(SETUP.python, ["-E", "-P", "-m", "ralph_loop.hosts.opencode", host], {
      windowsHide: true,
    })
    let complaint = ""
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
    own.on("close", (status) => died(complaint.trim().split("\n").pop() || `exit ${status}`))
    own.stdin?.on("error", () => {}) // "close" reports it
    own.stderr?.on("data", (chunk) => (complaint = (complaint + chunk).slice(-2000)))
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
      const [group, name] = method.split(".")
      const { data, error } = await client[group][name](options)
      send(from, { call, data, error })
    } catch (error) {
      send(from, { call, error: String(error) })
    }
  }

  function ask(hook, input) {
    return new Promise((resolve) => {
      const message = { id: ++lastId, hook, input }
      const timer = setTimeout(() => {
        const failure = "Its Python process did not answer, and is being restarted."
        complain(failure)
        settle({ failure })
        child?.kill("SIGKILL")
      }, REPLY_MS)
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
    if (!child) return
    child.stdin.end()
    await new Promise((resolve) => {
      child.on("close", resolve)
      setTimeout(resolve, 2000).unref()
    })
  }

  start()
  return { ask, close, tell: (hook, input) => send(child, { hook, input }) }
}

export const RalphLoop = async (host) => {
  // Installed for both the user and the project, this file is loaded twice.
  const loaded = (globalThis[Symbol.for(MARK)] ??= new WeakSet())
  if (loaded.has(host.client) || process.env.RALPH_LOOP_ID) return {}
  loaded.add(host.client)

  const complain = (message) => {
    const body = { title: "ralph-loop", message, variant: "error", duration: 15_000 }
    host.client.tui.showToast({ body }).catch(() => {})
  }
  const python = connect(host, complain)

  // Throwing is the one way to keep a message from the model. Only our own commands fail that way.
  async function ask(hook, input, ours) {
    const reply = await python.ask(hook, input)
    if (reply.stderr) console.error(reply.stderr)
    const stop = reply.stop ?? (ours && reply.failure)
    if (stop) throw new Error(stop)
    return reply
  }

  return {
    dispose: python.close,

    async config(config) {
      config.command = { ...config.command, ...SETUP.commands }
      config.agent = { ...config.agent, ...SETUP.agents }
    },

    async event({ event }) {
      if (SETUP.events.includes(event.type)) python.tell("event", event)
    },

    async "command.execute.before"(input, { parts }) {
      const texts = parts.filter((part) => part.type === "text")
      const ours = Object.hasOwn(SETUP.commands, input.command)
      if (ours) await ask("command", input, true)
      if (ours) texts[0].text = input.arguments
      for (const part of texts) part.metadata = { ...part.metadata, [MARK]: `/${input.command}` }
    },

    async "chat.message"(_, { message, parts }) {
      const typed = parts.find((part) => part.type === "text" && !part.synthetic && !part.ignored)
      const origin = typed?.metadata?.[MARK]
      if (!typed || origin === "loop") return
      const command = origin?.slice(1)
      const ours = Object.hasOwn(SETUP.commands, command)
      const { sessionID, id, agent, model } = message
      const input = { sessionID, id, agent, model, command, text: typed.text }
      typed.text = (await ask("prompt", input, ours)).text ?? typed.text
    },

    async "shell.env"({ sessionID }, { env }) {
      if (sessionID) Object.assign(env, (await ask("shell", { sessionID })).env)
    },

    async "experimental.compaction.autocontinue"({ sessionID }, output) {
      output.enabled &&= (await ask("compacted", { sessionID })).follow_up ?? true
    },
  }
}
