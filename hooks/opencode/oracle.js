// Keeps instruction files, such as AGENTS.md, from the oracle. The worker could have written them,
// and OpenCode has no setting that leaves out those beside a file that is read.
const ORACLE = "ralph-oracle"
const HEADING = "Instructions from: "

const before = (text, mark) => text.split(mark)[0]
const isInstruction = ({ role, content }) => role === "user" && content[0]?.text?.startsWith(HEADING)

export function shieldOracle1() {
  const sessions = new Set()
  return {
    async "experimental.chat.messages.transform"(_, { messages }) {
      const info = messages.findLast((message) => message.info.role === "user")?.info
      if (info?.agent === ORACLE) sessions.add(info.sessionID)
    },

    async "experimental.chat.system.transform"({ sessionID }, { system }) {
      if (sessions.has(sessionID)) system.forEach((text, at) => (system[at] = before(text, HEADING)))
    },

    async "tool.execute.after"({ sessionID, tool }, result) {
      if (!sessions.has(sessionID) || tool !== "read") return
      result.output = before(result.output, `\n<system-reminder>\n${HEADING}`)
    },
  }
}

export function shieldOracle2(host) {
  return host.session.hook("context", (request) => {
    if (request.agent !== ORACLE) return
    request.system = request.system.map((part) => ({ ...part, text: before(part.text, HEADING) }))
    request.messages = request.messages.filter((message) => !isInstruction(message))
    delete request.tools.skill // No rule takes this tool away, and skills are instructions too.
  })
}
