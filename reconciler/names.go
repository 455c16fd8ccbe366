package reconciler

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// askForNameAgainAfter is how long GitHub's failure to name a repository is remembered.
	askForNameAgainAfter = 24 * time.Hour
	// mostNameCalls is how many names one pass asks GitHub for.
	mostNameCalls = 100
)

// sighting is what a pass has seen of one repository.
type sighting struct {
	installationID int64
	// arrivedGUID and owedGUID are deliveries whose payloads hookmend may hold. Either can be empty.
	arrivedGUID, owedGUID string
	hasPending, hasGap    bool
}

// sightings holds them by repository id. It is nil in a pass that learns no names.
type sightings map[int64]sighting

func newSightings(hook ledger.Hook, options Options) sightings {
	if hook.Kind == ledger.RepositoryHook || options.DryRun {
		return nil
	}
	return sightings{}
}

// noteAttempts takes a page of the log, newest first.
func (s sightings) noteAttempts(attempts []ghapi.Attempt) {
	for _, attempt := range attempts {
		if s == nil || attempt.RepositoryID == 0 {
			continue
		}
		seen := s[attempt.RepositoryID]
		seen.installationID = cmp.Or(seen.installationID, attempt.InstallationID)
		if seen.arrivedGUID == "" && attempt.OK() {
			seen.arrivedGUID = attempt.GUID
		}
		s[attempt.RepositoryID] = seen
	}
}

// noteUnsettled takes a delivery that the pass has planned for.
func (s sightings) noteUnsettled(entry Entry) {
	if s == nil || entry.RepositoryID == 0 {
		return
	}
	seen := s[entry.RepositoryID]
	if seen.owedGUID == "" || entry.Saved {
		seen.owedGUID = entry.GUID
	}
	if entry.GapKind() != "" {
		seen.hasGap = true
	} else if entry.Cause != "" && entry.State != ledger.VerdictSkipped && entry.State != ledger.VerdictDismissed {
		seen.hasPending = true
	}
	s[entry.RepositoryID] = seen
}

// isWorthACall reports whether GitHub should be asked for the name.
// A gap can stay open for ever, so only a pending delivery is a reason to ask again.
func (s sighting) isWorthACall(failedAt, now ledger.Time) bool {
	if failedAt == 0 {
		return s.hasPending || s.hasGap
	}
	return s.hasPending && now.Sub(failedAt) >= askForNameAgainAfter
}

// nameRepositories comes after all that a pass sends and saves. Names are a convenience, so it never fails the pass.
func (p *pass) nameRepositories(ctx context.Context) {
	if len(p.sightings) == 0 || p.state != working {
		return
	}
	unnamed, err := p.nameFromPayloads()
	if err == nil {
		err = p.nameFromGitHub(ctx, unnamed)
	}
	if err != nil {
		p.log.Warn("some repositories are shown by id until a later pass names them", "error", err)
	}
	p.sightings = nil
}

// nameFromPayloads stores the names that need no call, and returns the repositories that still have none.
func (p *pass) nameFromPayloads() (unnamed []ledger.Repository, err error) {
	ctx, l, api := p.ctx, p.ledger, p.hook.API
	ids := slices.Sorted(maps.Keys(p.sightings))
	known, err := l.RepositoryNames(ctx, api, ids)
	if err != nil {
		return nil, err
	}
	ids = slices.DeleteFunc(ids, func(id int64) bool { return known[id].Name != "" })
	var guids []string
	for _, id := range ids {
		guids = append(guids, p.sightings[id].arrivedGUID, p.sightings[id].owedGUID)
	}
	nameByGUID, err := l.RepositoriesInPayloads(ctx, guids)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		seen, stored := p.sightings[id], known[id]
		record := ledger.Repository{
			API:            api,
			ID:             id,
			Name:           cmp.Or(nameByGUID[seen.arrivedGUID], nameByGUID[seen.owedGUID]),
			InstallationID: cmp.Or(seen.installationID, stored.InstallationID),
			FailedAt:       stored.FailedAt,
		}
		if record.Name == "" {
			unnamed = append(unnamed, record)
		}
		// The installation is kept for a later pass, which will not read these rows of the log again.
		hasNewInstallation := seen.owedGUID != "" && record.InstallationID != stored.InstallationID
		if record.Name == "" && !hasNewInstallation {
			continue
		}
		if err := l.SaveRepository(ctx, record); err != nil {
			return nil, err
		}
	}
	return unnamed, nil
}

func (p *pass) nameFromGitHub(ctx context.Context, unnamed []ledger.Repository) error {
	calls := 0
	for _, record := range unnamed {
		if calls == mostNameCalls || !p.sightings[record.ID].isWorthACall(record.FailedAt, p.now()) {
			continue
		}
		client, err := p.clientForRepository(record)
		if err != nil {
			return err
		}
		if client == nil || client.Usage().Low {
			continue
		}
		calls++
		if err := p.askForName(ctx, client, record); err != nil || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

// clientForRepository returns nil if no credential can ask. The App's JWT cannot, so an App's hook needs an installation.
func (p *pass) clientForRepository(record ledger.Repository) (*ghapi.Client, error) {
	if p.hook.Kind != ledger.AppHook {
		return p.found.Client, nil
	}
	credentials := p.run.finder.credentials
	// Someone who names an installation has not offered the tokens of the others.
	installationID := cmp.Or(credentials.InstallationID(), record.InstallationID)
	if installationID == 0 {
		return nil, nil
	}
	return credentials.Installation(installationID)
}

// askForName stores the name, or the failure. It returns an error if the next repository would fare no better.
func (p *pass) askForName(ctx context.Context, client *ghapi.Client, record ledger.Repository) error {
	name, askErr := client.RepositoryName(ctx, record.ID)
	if askErr != nil && ctx.Err() != nil {
		return nil
	}
	record.Name = name
	if askErr != nil {
		record.FailedAt = p.now()
	}
	if err := p.ledger.SaveRepository(p.ctx, record); err != nil {
		return err
	}
	refused, isRefusal := errors.AsType[*ghapi.Error](askErr)
	if isRefusal && refused.Status < http.StatusInternalServerError {
		return nil // it is deleted, or hidden from this credential
	}
	return askErr
}
