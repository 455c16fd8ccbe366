package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// discovery asks GitHub what a hook subscribes to, and which repositories it covers.
type discovery struct {
	credentials *ghapi.Credentials
	hook        ledger.Hook
	yields      bool
	// kept is the last discovery's answers, and answers is this one's.
	kept, answers map[string]keptAnswer

	settings     map[int64]settings // by installation, or else under zero
	hasSecret    bool
	repositories []repositoryJSON
	refusals     []string
}

// keptAnswer is the part of an answer that the audit uses, so that a 304 can stand for it.
type keptAnswer struct {
	ETag string          `json:"etag"`
	Next string          `json:"next,omitempty"`
	JSON json.RawMessage `json:"json"`
}

// settingsJSON is a hook, an App or an installation.
type settingsJSON struct {
	ID          int64       `json:"id"`
	Events      []string    `json:"events"`
	CreatedAt   ledger.Time `json:"created_at"`
	UpdatedAt   ledger.Time `json:"updated_at"`
	SuspendedAt ledger.Time `json:"suspended_at"`
	Active      bool        `json:"active"`
	Config      configJSON  `json:"config"`
}

func (s settingsJSON) editedAt() ledger.Time { return max(s.CreatedAt, s.UpdatedAt) }

type configJSON struct {
	Secret isSet `json:"secret"`
}

// isSet reads whether a secret is there, and keeps nothing of its value.
type isSet bool

func (s *isSet) UnmarshalJSON(value []byte) error {
	shown := string(value)
	*s = shown != `""` && shown != "null" && shown != "false"
	return nil
}

type repositoryJSON struct {
	ID        int64       `json:"id"`
	Name      string      `json:"full_name"`
	Page      string      `json:"html_url"`
	CreatedAt ledger.Time `json:"created_at"`
	Archived  bool        `json:"archived"`

	installationID int64
}

var repositoryName = regexp.MustCompile(`^[\w-][\w.-]*/[\w.-]+$`)

func (d *discovery) run(ctx context.Context) error {
	d.answers = map[string]keptAnswer{}
	d.settings = map[int64]settings{}
	owner := d.hook.OnGitHub().Owner
	client, err := d.credentials.For(ctx, owner)
	if err != nil {
		return err
	}
	api := source.API{Client: client, Yields: d.yields}
	if d.hook.Kind == ledger.AppHook {
		return d.readApp(ctx, api)
	}
	if err := d.readHook(ctx, api); err != nil {
		return err
	}
	if d.hook.Kind == ledger.OrganizationHook {
		err := askEachPage(ctx, d, api, owner.Path()+"/repos", func(page []repositoryJSON) { d.add(0, page...) })
		return text.PrefixError("list the repositories", err)
	}
	repository, _, err := ask[repositoryJSON](ctx, d, api, owner.Path())
	d.add(0, repository)
	return text.PrefixError("read the repository", err)
}

func (d *discovery) readHook(ctx context.Context, api source.API) error {
	hook, _, err := ask[settingsJSON](ctx, d, api, d.hook.OnGitHub().Path())
	if err == nil && hook.editedAt() == 0 {
		err = errors.New("GitHub does not say when it was last edited")
	}
	if err != nil {
		return fmt.Errorf("read the hook's settings: %w", err)
	}
	d.settings[0] = settings{Events: hook.Events, UpdatedAt: hook.editedAt(), Disabled: !hook.Active}
	d.hasSecret = bool(hook.Config.Secret)
	return nil
}

func (d *discovery) readApp(ctx context.Context, api source.API) error {
	app, _, err := ask[settingsJSON](ctx, d, api, "app")
	if err != nil {
		return fmt.Errorf("read the App's settings: %w", err)
	}
	config, _, err := ask[configJSON](ctx, d, api, "app/hook/config")
	if err != nil {
		return fmt.Errorf("read the App's hook: %w", err)
	}
	d.hasSecret = bool(config.Secret)
	var installations []settingsJSON
	err = askEachPage(ctx, d, api, "app/installations", func(page []settingsJSON) { installations = append(installations, page...) })
	if err != nil {
		return fmt.Errorf("list the installations: %w", err)
	}
	for _, installation := range installations {
		isChosen := cmp.Or(d.credentials.InstallationID(), installation.ID) == installation.ID
		if !isChosen || installation.SuspendedAt > 0 {
			continue
		}
		// An installation has the events that its owner has accepted, which may be fewer than the App's.
		d.settings[installation.ID] = settings{Events: installation.Events, UpdatedAt: max(app.editedAt(), installation.editedAt())}
		if err := d.readInstallation(ctx, installation.ID); err != nil {
			return err
		}
	}
	return nil
}

// readInstallation passes over one that refuses us, as with an IP allow list, so that the others are still audited.
func (d *discovery) readInstallation(ctx context.Context, id int64) error {
	client, err := d.credentials.Installation(id)
	if err != nil {
		return err
	}
	type installed struct {
		Repositories []repositoryJSON `json:"repositories"`
	}
	api := source.API{Client: client, Yields: d.yields}
	err = askEachPage(ctx, d, api, fmt.Sprint("installation/repositories#", id), func(page installed) { d.add(id, page.Repositories...) })
	if source.IsRefusal(err) {
		d.refusals = append(d.refusals, fmt.Sprintf("installation %d, since GitHub will not list its repositories (%s)", id, err))
		return nil
	}
	if err != nil {
		return fmt.Errorf("list the repositories of installation %d: %w", id, err)
	}
	return nil
}

func (d *discovery) add(installationID int64, repositories ...repositoryJSON) {
	for _, repository := range repositories {
		sendsNoWebhooks := d.hook.IsShared() && ghapi.IsAdvisoryFork(repository.Name)
		if repository.ID > 0 && repositoryName.MatchString(repository.Name) && !sendsNoWebhooks {
			repository.installationID = installationID
			repository.Page = text.Clean(repository.Page)
			d.repositories = append(d.repositories, repository)
		}
	}
}

// ask reads a path with the ETag of its last answer. What follows a # only tells apart the answers of different credentials.
func ask[T any](ctx context.Context, d *discovery, api source.API, key string) (result T, next string, err error) {
	path, _, _ := strings.Cut(key, "#")
	kept := d.kept[key]
	document, err := source.Get(ctx, api, path, kept.ETag, &result)
	if err != nil {
		return result, "", err
	}
	if document.Unchanged {
		err = json.Unmarshal(kept.JSON, &result)
	} else {
		kept = keptAnswer{ETag: document.ETag, Next: document.Next}
		kept.JSON, err = json.Marshal(result)
	}
	d.answers[key] = kept
	return result, kept.Next, err
}

func askEachPage[Page any](ctx context.Context, d *discovery, api source.API, key string, visit func(Page)) error {
	path, credential, _ := strings.Cut(key, "#")
	for query := "page=1"; query != ""; {
		pageKey := path + "?per_page=100&" + query + "#" + credential
		if _, wasAsked := d.answers[pageKey]; wasAsked {
			return errors.New("GitHub's next page does not advance; the next pass tries again")
		}
		page, next, err := ask[Page](ctx, d, api, pageKey)
		if err != nil {
			return err
		}
		visit(page)
		query = next
	}
	return nil
}

// discover brings what is known of the hook's subscription and repositories up to date.
func (h *hookAudit) discover(ctx context.Context) error {
	found := &discovery{credentials: h.credentials, hook: h.hook, yields: h.yields, kept: h.memory.Answers}
	if err := found.run(ctx); err != nil {
		return err
	}
	subscriptions := map[int64]*subscription{}
	for id, seen := range found.settings {
		subscriptions[id] = h.memory.Subscriptions[id]
		if subscriptions[id] == nil {
			subscriptions[id] = &subscription{}
		}
		subscriptions[id].record(seen, h.now)
	}
	changed, left, err := h.updateRepositories(found.repositories)
	if err != nil {
		return err
	}
	h.memory.CheckedAt = h.now
	h.memory.Subscriptions = subscriptions
	h.memory.HasSecret = found.hasSecret
	h.memory.Answers = found.answers
	h.memory.Refusals = found.refusals
	return h.saveMemory(changed, left)
}

// updateRepositories returns the repositories that are new or renamed, and the ids of those that the hook no longer covers.
func (h *hookAudit) updateRepositories(listed []repositoryJSON) (changed []*repositoryMemory, left []int64, err error) {
	var joinings map[int64]ledger.Time
	if h.memory.CheckedAt == 0 && h.hook.IsShared() {
		joinings, err = h.origin.LoggedJoinings(h.ledgerCtx, h.hook.ID)
	}
	if err != nil {
		return nil, nil, err
	}
	previous := h.repositories
	h.repositories = map[int64]*repositoryMemory{}
	for _, repository := range listed {
		known := previous[repository.ID]
		// Nothing happens in an archived repository. One that is known stays, for what happened before.
		if known == nil && repository.Archived && h.hook.IsShared() {
			continue
		}
		isNew := known == nil || known.InstallationID != repository.installationID
		if isNew {
			known = &repositoryMemory{ID: repository.ID, Name: repository.Name, InstallationID: repository.installationID}
			known.JoinedAt = h.joinedAt(repository, joinings)
		}
		wasRenamed := known.Name != repository.Name
		if wasRenamed {
			known.FormerNames = append(known.FormerNames, known.Name)
			known.Name = repository.Name
		}
		known.Page = repository.Page
		if isNew || wasRenamed {
			changed = append(changed, known)
		}
		h.repositories[repository.ID] = known
	}
	maps.DeleteFunc(previous, func(id int64, _ *repositoryMemory) bool { return h.repositories[id] != nil })
	return changed, slices.Collect(maps.Keys(previous)), nil
}

// joinedAt is the time from which the hook surely covered a repository that the audit has not seen before.
// GitHub does not say when one was moved into an organization or added to an installation.
func (h *hookAudit) joinedAt(repository repositoryJSON, joinings map[int64]ledger.Time) ledger.Time {
	switch isFirstLook := h.memory.CheckedAt == 0; {
	case h.hook.Kind == ledger.RepositoryHook:
		return repository.CreatedAt
	case isFirstLook:
		return max(repository.CreatedAt, joinings[repository.ID], joinings[0])
	case h.hook.Kind == ledger.OrganizationHook && repository.CreatedAt >= h.memory.CheckedAt:
		return repository.CreatedAt
	}
	return h.now
}

// Access is what the audit could read for a hook. It is tried in one repository of each installation.
type Access struct {
	Events       []string
	Refusals     []string
	Repositories int
}

// Check tries each kind of event that a hook subscribes to and the filter allows. It writes nothing.
func Check(ctx context.Context, credentials *ghapi.Credentials, hook ledger.Hook, filter ledger.Filter, options Options) (Access, error) {
	const mostInstallations = 10
	found := &discovery{credentials: credentials, hook: hook}
	if err := found.run(ctx); err != nil {
		return Access{}, err
	}
	samples := map[int64]repositoryJSON{}
	for _, repository := range found.repositories {
		if _, isSampled := samples[repository.installationID]; !isSampled && len(samples) < mostInstallations {
			samples[repository.installationID] = repository
		}
	}
	access := Access{Refusals: found.refusals, Repositories: len(found.repositories)}
	for _, s := range source.All {
		isReadable := false
		for id, repository := range samples {
			if !(span{Events: found.settings[id].Events}).has(s.Event) || !wants(filter, s, options) {
				continue
			}
			client, err := repositoryClient(ctx, credentials, hook, id)
			if err == nil {
				err = s.Check(ctx, source.Repository{API: source.API{Client: client}, Name: repository.Name})
			}
			switch {
			case source.IsRefusal(err):
				access.Refusals = append(access.Refusals, refusalOf(s, repository.Name, err.Error()))
			case err != nil:
				return access, fmt.Errorf("try %s in %s: %w", s.Event, repository.Name, err)
			default:
				isReadable = true
			}
		}
		if isReadable {
			access.Events = append(access.Events, s.Event)
		}
	}
	return access, nil
}
