package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/userdata"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// KeyIntroToken is the policy's key that gives each new server an introduction token.
const KeyIntroToken = "intro_token"

// sampleUUID stands in for the random one of a real launch.
const sampleUUID = "5f0c2a7e-91b4-4d38-a6e1-3c7d08b9f264"

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)

// templateEnv leaves dst nil only if the key is not given.
func templateEnv(dst *[]string) setting.Field {
	return setting.CustomList("list", func(names []string) error {
		*dst = []string{}
		if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, "none") }) {
			if len(names) > 1 {
				return errors.New(`"none" stands alone; remove either it or the names`)
			}
			return nil
		}
		for _, name := range names {
			if !variableName.MatchString(name) {
				return fmt.Errorf("%.80q is not the name of a variable; write whole names with commas between them, and no $ or *", name)
			}
		}
		*dst = append(*dst, names...)
		return nil
	})
}

// SampleFields returns what a template sees in a render that no server gets.
func (p *Policy) SampleFields(zone string) userdata.Fields {
	return userdata.Fields{
		Name: p.Pool.InstanceName(sampleUUID), AZ: zone, PoolName: p.Pool.Name,
		RandomUUID: sampleUUID, ShortRandomUUID: sampleUUID[:cloud.NameSuffixLength], IntroToken: p.UserData.SampleToken(),
	}
}

// ListedZones returns the zones that a policy names, under whichever key its cloud has for them.
func (p *Policy) ListedZones(raw map[string]string) (zones []string) {
	keys := p.ServerSpec.Keys()
	if i := slices.IndexFunc(keys, func(key setting.Key) bool { return key.Idea == setting.IdeaZones }); i >= 0 {
		key := keys[i]
		key.Field = setting.List(&zones)
		_, _ = setting.Parse([]setting.Key{key}, raw, Separator(raw)) // it has passed once already
	}
	return zones
}

// AuditUserData returns what is wrong with what the user data holds in these zones. Unlike parsing, it reads files.
func (p *Policy) AuditUserData(credentials []cloud.Credential, zones []string, getenv func(string) string) setting.Problems {
	return userdata.Audit(p.UserData, getenv, p.SampleFields(""), zones, credentials)
}
