package policy

import (
	"crypto/sha256"
	"encoding/json"
	"sync"
)

const memoSize = 256

// memo keeps answers by their input. When a cluster fails, each of its groups asks much the same.
type memo[In, Answer any] struct {
	mu      sync.Mutex
	answers map[[sha256.Size]byte]Answer
}

func (m *memo[In, Answer]) get(in In, evaluate func() (Answer, error)) (Answer, error) {
	text, err := json.Marshal(in)
	if err != nil {
		return evaluate()
	}
	key := sha256.Sum256(text)
	m.mu.Lock()
	answer, known := m.answers[key]
	m.mu.Unlock()
	if known {
		return answer, nil
	}
	if answer, err = evaluate(); err != nil {
		return answer, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.answers == nil || len(m.answers) >= memoSize {
		m.answers = map[[sha256.Size]byte]Answer{}
	}
	m.answers[key] = answer
	return answer, nil
}
