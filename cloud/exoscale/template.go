package exoscale

import (
	"slices"
	"strconv"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

const gibibyte = 1 << 30

func (r *resolver) templateID() v3.UUID {
	var template v3.Template
	var err error
	switch s := r.serverSpec; {
	case s.templateID == "":
		template, err = findTemplate(string(s.templateVisibility)+" template", s.templateName, r.templates)
		if err != nil {
			r.problems.Errorf(keyTemplateName, s.templateName, "%v (template_visibility is %s)", err, s.templateVisibility)
		}
	case len(r.templates) == 0:
		r.problems.Errorf(keyTemplateID, s.templateID, "there is no such template; use template_name, which is looked up in each zone")
	default:
		template = r.templates[0]
	}
	if least := (template.Size + gibibyte - 1) / gibibyte; int64(r.serverSpec.diskSize) < least {
		r.problems.Errorf(keyDiskSize, strconv.Itoa(r.serverSpec.diskSize), "the template needs more; write %d or more", least)
	}
	if r.serverSpec.secureBoot && template.BootMode == v3.TemplateBootModeLegacy {
		r.problems.Errorf(keySecureBoot, "true", "it needs UEFI, and the template's boot mode is legacy; choose another template, or remove the key")
	}
	return template.ID
}

// findTemplate takes the newest of those that share a name, as Exoscale's Terraform provider does.
// Two of one age stay ambiguous, since the listing's order is not known to be stable.
func findTemplate(what, text string, templates []v3.Template) (v3.Template, error) {
	if isID(text) {
		return setting.Find(what, text, templates, templateName)
	}
	newest := map[string]v3.Template{}
	for _, t := range templates {
		if t.CreatedAT.After(newest[t.Name].CreatedAT) {
			newest[t.Name] = t
		}
	}
	current := slices.DeleteFunc(slices.Clone(templates), func(t v3.Template) bool {
		return !t.CreatedAT.IsZero() && t.CreatedAT.Before(newest[t.Name].CreatedAT)
	})
	return setting.Find(what, text, current, templateName)
}
