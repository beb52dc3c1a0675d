// The bridge's hooks in OpenCode 2. One service runs them for many folders and terminals.
import { MARK, complaint, connect } from "./link.js"
import { shieldOracle2 } from "./oracle.js"
import { CHANNEL } from "./channel.js"

const SUMMARY = "<conversation-checkpoint>"
const NOTE = "(A note for the user.)" // This stands for a note, and is left out of each request.

// A plugin's code stays in this process when its file is gone, and when we are loaded again.
const reconfigured = (globalThis[Symbol.for(`${MARK}.reconfigured`)] ??= new Set())

export async function version2(host, setup) {
  const { directory } = host.location
  const known = new Set() // Events come from every folder, and these sessions are in this one.
  const refusals = new Map()
  const shells = new Map() // The shell's hook names no session, so it is found by its command.
  const endings = new Map() // These sessions have an idle hook that is not answered yet.

  const channel = await host.rpc.register(CHANNEL, {
    terminal: async (input) => (python.running() ? python.ask("terminal", input) : {}),
  })
  const own = {
    "screen.show": (order) => channel.events.emit("show", order),
    "session.note": ({ sessionID, description }) =>
      host.session.synthetic({ sessionID, description, text: NOTE, resume: false }),
    async "session.prompt"(prompt) {
      await host.session.prompt(prompt)
      endings.get(prompt.sessionID)?.prompted(prompt.text)
    },
    "session.tail": async ({ sessionID, count }) =>
      (await host.session.context({ sessionID })).slice(-count),
  }
  async function perform(method, options) {
    const [group, name] = method.split(".")
    return { data: await (own[method] ?? host[group][name])(options) }
  }
  const complain = (message) => own["screen.show"]({ toast: complaint(message) }).catch(() => {})
  const facts = { version: 2, directory, reconfigured: reconfigured.has(directory) }
  const python = connect(setup.python, facts, perform, complain)

  const stop = new AbortController()
  async function forwardEvents() {
    for await (const event of host.event.subscribe({ signal: stop.signal })) {
      if (event.type === "config.updated" && event.location?.directory === directory) {
        reconfigured.add(directory)
        facts.reconfigured = true
        python.tell("reconfigured", {})
      }
      const session = event.data?.sessionID ?? event.data?.form?.sessionID
      if (setup.events.includes(event.type) && known.has(session)) python.tell("event", event)
    }
  }
  forwardEvents().catch((error) => stop.signal.aborted || complain(String(error)))

  await host.agent.transform((agents) => {
    for (const [id, { description, mode, hidden, prompt }] of Object.entries(setup.agents)) {
      const permissions = [{ action: "*", resource: "*", effect: "deny" }]
      const fields = { description, mode, hidden, system: prompt, permissions }
      agents.update(id, (agent) => Object.assign(agent, fields))
    }
  })

  await host.command.transform((commands) => {
    for (const [name, { description }] of Object.entries(setup.commands)) {
      async function execute({ sessionID, prompt }) {
        known.add(sessionID)
        const input = { sessionID, command: name, text: prompt.text }
        const { text, failure, stop, unseen } = await python.ask("prompt", input)
        if (failure || unseen) throw new Error(failure ?? stop) // `mini` shows only errors.
        if (!text) return
        // Mentions point into the text as it was typed.
        const files = prompt.files?.map(({ mention, ...file }) => file)
        const metadata = { [MARK]: "loop" }
        await host.session.prompt({ sessionID, text, metadata, ...(files && { files }) })
      }
      commands.add({ name, description, execute })
    }
  })

  await host.session.hook("prompt", async ({ sessionID, messageID, prompt, metadata }) => {
    known.add(sessionID)
    if (metadata?.[MARK]) return
    const input = { sessionID, id: messageID, text: prompt.text }
    const { text, stop, unseen, busy } = await python.ask("prompt", input)
    if (stop && (busy || !unseen)) throw new Error(stop)
    // The text of an error here is never shown. Without a toast, it must fail the turn instead.
    if (stop) refusals.set(sessionID, stop)
    prompt.text = stop ? NOTE : (text ?? prompt.text)
  })

  await shieldOracle2(host)

  await host.session.hook("context", async (request) => {
    const { sessionID } = request
    await endings.get(sessionID)?.answered // No model works until the last turn is on record.
    const refusal = refusals.get(sessionID)
    if (refusals.delete(sessionID)) throw new Error(refusal)
    request.messages = request.messages.filter((message) => message.content[0]?.text !== NOTE)
    // If nobody has prompted this turn, the service has picked it up again after a restart.
    if (!known.has(sessionID)) await python.vet("revived", { sessionID }, false)
    known.add(sessionID)

    // A compaction may leave no prompt at all, only a summary that is marked as history.
    const prompts = request.messages.filter((message) => message.role === "user")
    if (prompts.length !== 1 || !prompts[0].content[0]?.text?.startsWith(SUMMARY)) return
    const { text } = await python.ask("summarized", { sessionID })
    const restated = { role: "user", content: [{ type: "text", text }] }
    if (text) request.messages.splice(request.messages.indexOf(prompts[0]) + 1, 0, restated)
  })

  // Until this returns, the conversation shows as busy and Esc reaches it.
  await host.session.hook("experimental.idle", async (idle) => {
    const input = { ...idle }
    const answered = python.ask("idle", input, { patient: true })
    answered.then(() => endings.delete(idle.sessionID))
    await new Promise((goOn) => {
      function prompted(text) {
        input.prompted = text // A child that is restarted gets `input` again.
        setImmediate(goOn) // The child hears first, or it would wait out OpenCode's own work.
      }
      endings.set(idle.sessionID, { answered, prompted })
      answered.then(goOn)
    })
  })

  await host.tool.hook("execute.before", ({ tool, sessionID, input }) => {
    if (tool === "shell") shells.set(input?.command, sessionID)
  })

  await host.shell.hook("create.before", async (shell) => {
    const sessionID = shells.get(shell.command)
    if (!shells.delete(shell.command)) return
    const { env, terminal } = await python.ask("shell", { sessionID })
    const inherited = ([name, value]) => terminal && name !== "TERM" && process.env[name] === value
    const set = Object.entries(shell.env).filter((variable) => !inherited(variable))
    shell.env = { ...terminal, ...Object.fromEntries(set), ...env }
  })

  return () => {
    stop.abort()
    return python.close()
  }
}
