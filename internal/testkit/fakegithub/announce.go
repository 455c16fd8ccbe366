package fakegithub

import (
	"slices"
	"strings"
	"time"
)

// Announce sends a repository's events to each hook that wants them: its own, its organization's and the App's.
// An event that is not announced is one that GitHub dropped before it was logged.
func (s *Server) Announce(events ...Event) {
	for _, e := range events {
		for _, hook := range s.hooksOf(e.place) {
			if hook.Wants(e) {
				e.GUID = hook.Emit(e) // every hook gets the same one
			}
		}
	}
}

func (s *Server) hooksOf(repository *Owner) (hooks []*Hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, owner := range []*Owner{repository, s.find(repository.account()), s.find("")} {
		if owner != nil {
			hooks = append(hooks, owner.Hooks...)
		}
	}
	return hooks
}

// Wants reports whether the hook is active, and subscribes to an event.
func (h *Hook) Wants(e Event) bool {
	h.server.mu.Lock()
	defer h.server.mu.Unlock()
	name, _, _ := strings.Cut(e.Name, ".")
	return !h.Disabled && (slices.Contains(h.events, "*") || slices.Contains(h.events, name))
}

// Subscribe is somebody choosing the hook's events. A new hook has all of them.
func (h *Hook) Subscribe(events ...string) { h.edit(func() { h.events = events }) }

// SetActive is somebody turning the hook on or off.
func (h *Hook) SetActive(active bool) { h.edit(func() { h.Disabled = !active }) }

// PointAt is somebody changing the hook's URL.
func (h *Hook) PointAt(url string) { h.edit(func() { h.URL = url }) }

func (h *Hook) edit(change func()) {
	h.server.mu.Lock()
	defer h.server.mu.Unlock()
	change()
	h.updatedAt = h.server.timeOfChange()
}

// timeOfChange is the time that is given to whatever a test makes happen now.
func (s *Server) timeOfChange() time.Time { return s.now().Add(-s.settings.Ago) }
