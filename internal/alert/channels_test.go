package alert_test

import (
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestAChannelsNewAddressHearsOnceOfWhatIsOpen(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		first := p.channels.WebhookURL
		p.Emit(1, fakegithub.Down)
		incident := p.expect(time.Hour, "down firing")[0].Incident
		for _, url := range []string{first + "/new", first, first + "/new"} { // as while replicas are replaced
			p.channels.WebhookURL = url
			p.expect(time.Minute)
		}
		heard := p.take("/webhook/new")
		want.Equal(p.T, "messages", len(heard), 1)
		want.Text(p.T, strings.Join(heard, ""), incident, "firing")
	})
}
