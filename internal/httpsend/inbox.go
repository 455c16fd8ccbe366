package httpsend

import (
	"context"
	"net/http"
	"time"

	"github.com/hookmend/hookmend/internal/answer"
)

// inboxTimeout is short, because a firewall that lets in only GitHub gives no answer at all.
const inboxTimeout = 3 * time.Second

// InboxAt returns the id of the inbox that answers at a URL, or zero if none does.
func (s Sender) InboxAt(ctx context.Context, url string) int64 {
	ctx, cancel := context.WithTimeout(ctx, inboxTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, url, nil)
	if err != nil {
		return 0
	}
	resp, err := s.Do(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return answer.InboxOf(resp.Header, "")
}
