package appserver

// Usage counts the tokens of a turn. Input includes the cached ones.
type Usage struct {
	Total       int64 `json:"totalTokens"`
	Input       int64 `json:"inputTokens"`
	CachedInput int64 `json:"cachedInputTokens"`
	Output      int64 `json:"outputTokens"`
	// Estimated is the part of Total that Codex did not report.
	Estimated int64 `json:"-"`
}

// hiddenRetries is how many times in a row Codex tries a request again, over a
// WebSocket, without reporting an error.
const hiddenRetries = 1

// meter counts the tokens of a turn. A request that may have been billed and is
// not in Codex's total counts at the size of the context.
type meter struct {
	// reported is the highest total, since the latest one can fall.
	reported, latest Usage
	estimated        int64
	// context is the size of the conversation, and 0 until Codex first gives it.
	context int64
	// owed counts the responses that wait for that size.
	owed int64

	// acted and counted say whether the response under way has shown an item, and its usage.
	acted, counted bool
	// empty is set after a response that showed neither, which is free if a refusal follows.
	empty bool
	// silent counts the responses without usage since the last usage or error.
	silent int

	compacting bool
	// compaction is the cost of the one under way, unless Codex reports it.
	compaction int64
}

func (m *meter) usage() Usage {
	usage := m.reported
	usage.Estimated = m.estimated
	usage.Total += m.estimated
	return usage
}

// blind reports that more responses lacked usage than hidden retries explain.
// An error that is the very next notice explains them after all.
func (m *meter) blind() bool { return m.silent > hiddenRetries }

func (m *meter) act() {
	m.settle()
	m.acted, m.counted = true, false
}

// report takes Codex's total, which it repeats after a response without usage.
func (m *meter) report(total Usage, context int64) {
	if total != m.latest {
		m.latest, m.acted, m.counted, m.silent, m.compaction = total, false, true, 0, 0
	}
	if total.Total > m.reported.Total {
		m.reported = total
	}
	if context > 0 {
		m.context = context
	}
	m.settle()
}

func (m *meter) endResponse() {
	m.settle()
	if !m.counted && !m.compacting {
		m.silent++
		m.empty = !m.acted
		m.breakOff()
	}
	m.counted = false
}

// failResponse takes an error. With an API key, no endResponse comes before it.
func (m *meter) failResponse(refused bool) {
	m.silent, m.empty = 0, m.empty && !refused
	m.breakOff()
	m.settle()
}

func (m *meter) beginCompaction() { m.compacting, m.compaction = true, m.context }

func (m *meter) endCompaction() {
	m.estimated += m.compaction
	m.compacting, m.compaction = false, 0
}

// breakOff counts the response under way, if it has shown an item.
func (m *meter) breakOff() {
	if m.acted {
		m.acted = false
		m.owed++
		m.settle()
	}
}

// settle adds to the estimate what is owed.
func (m *meter) settle() {
	if m.empty {
		m.empty = false
		m.owed++
	}
	if m.context > 0 {
		m.estimated += m.owed * m.context
		m.owed = 0
	}
}
