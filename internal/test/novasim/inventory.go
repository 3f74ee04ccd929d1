package novasim

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const (
	computePath = "/compute/v2.1"
	volumePath  = "/volume/v3/" + projectID

	imageName = "myimage-v1"
	keyName   = "mykey"
)

type flavor struct {
	Name             string
	cores, ram, disk int
	extraSpecs       map[string]string
	disabled         bool
}

var (
	flavors        = []flavor{{Name: "t1.small", cores: 1, ram: 2048, disk: 10}, {Name: "t1.large", cores: 4, ram: 8192, disk: 40}}
	zones          = []string{"az1", "az2", "az3"}
	securityGroups = []string{"consul", "nomad", "default"}
	volumeTypes    = []string{"__DEFAULT__", "ssd"}
	serverGroupID  = idOf("mygroup")
)

// Image is one of Glance's. An empty Status is active.
type Image struct {
	ID, Name, Status string
	MinDisk, MinRAM  int
	// Hidden keeps it out of listings that do not ask for hidden ones, and Community out of all that we make.
	Hidden, Community bool
}

// inventory is what servers are made from.
type inventory struct {
	images             []*Image
	flavors, unlisted  []flavor
	zoneFaults         map[string]cloudtest.ZoneFault
	soldOut            map[string]bool
	pageSize           int
	omitted            []string
	latestMicroversion int
	quota
}

func (s *Sim) startInventory() {
	s.inventory = inventory{flavors: slices.Clone(flavors), zoneFaults: map[string]cloudtest.ZoneFault{}, soldOut: map[string]bool{}, pageSize: 1000}
	s.addImage(Image{Name: imageName})
	s.startQuota()
	for pattern, handle := range map[string]func(*http.Request) reply{
		"/image/v2/images":                    s.listImages,
		"/image/v2/images/{id}":               s.getImage,
		computePath + "/flavors/detail":       s.listFlavors,
		computePath + "/flavors/{id}":         s.getFlavor,
		computePath + "/os-availability-zone": s.listZones,
		computePath + "/os-server-groups":     s.listServerGroups,
		computePath + "/os-keypairs": func(*http.Request) reply {
			return ok(object{"keypairs": []object{{"keypair": object{"name": keyName, "type": "ssh"}}}})
		},
		volumePath + "/types": func(r *http.Request) reply { return s.listing(asMember(r), "volume_types", named(volumeTypes)) },
	} {
		s.route("GET "+pattern, sim.OpLookup, handle)
	}
}

// Zones implements cloudtest.Simulator.
func (s *Sim) Zones() []string { return slices.Clone(zones) }

// Sizes implements cloudtest.Simulator.
func (s *Sim) Sizes() []string { return []string{flavors[0].Name, flavors[1].Name} }

// SetZoneFault implements cloudtest.Simulator.
func (s *Sim) SetZoneFault(zone string, fault cloudtest.ZoneFault) {
	defer s.lock()()
	s.zoneFaults[zone] = fault
}

// SetSoldOut implements cloudtest.Simulator.
func (s *Sim) SetSoldOut(size string, on bool) {
	defer s.lock()()
	s.soldOut[size] = on
}

// PublishImage implements cloudtest.Simulator. The old image is renamed, as its publisher would.
func (s *Sim) PublishImage() {
	defer s.lock()()
	old := s.imageNamed(imageName)
	old.Name += "-" + old.ID[:8]
	s.addImage(Image{Name: imageName})
}

// AddImage adds an image beside the others, whatever its name, and returns its ID.
func (s *Sim) AddImage(image Image) string {
	defer s.lock()()
	return s.addImage(image).ID
}

// AddFlavor adds one of t1.small's cores and RAM, and returns its ID. One that is not listed still boots.
func (s *Sim) AddFlavor(name string, diskGiB int, listed bool) string {
	defer s.lock()()
	added := flavor{Name: name, cores: flavors[0].cores, ram: flavors[0].ram, disk: diskGiB}
	if listed {
		s.flavors = append(s.flavors, added)
	} else {
		s.unlisted = append(s.unlisted, added)
	}
	return idOf(name)
}

// Flavor is one of Nova's.
type Flavor struct {
	Name                   string
	Cores, RAMMiB, DiskGiB int
	ExtraSpecs             map[string]string
	// Disabled keeps it from booting. It is still listed, as it would be to an administrator.
	Disabled bool
}

// AddSize adds a listed flavor, and returns its ID.
func (s *Sim) AddSize(f Flavor) string {
	defer s.lock()()
	s.flavors = append(s.flavors, flavor{f.Name, f.Cores, f.RAMMiB, f.DiskGiB, maps.Clone(f.ExtraSpecs), f.Disabled})
	return idOf(f.Name)
}

// SetLatestMicroversion makes Nova refuse any after 2.minor, as an older release does. 0 lifts the limit.
func (s *Sim) SetLatestMicroversion(minor int) {
	defer s.lock()()
	s.latestMicroversion = minor
}

// SetPageSize sets the most items on a page of any listing. It is 1000 to begin with.
func (s *Sim) SetPageSize(size int) {
	defer s.lock()()
	s.pageSize = size
}

// OmitFields leaves these fields out of servers and of listed items, as a cloud without some extension does.
func (s *Sim) OmitFields(names ...string) {
	defer s.lock()()
	s.omitted = names
	for _, server := range s.servers {
		server.listed = nil
	}
}

func (s *Sim) addImage(image Image) *Image {
	if image.ID == "" {
		image.ID = s.newID()
	}
	if image.Status == "" {
		image.Status = "active"
	}
	s.images = append(s.images, &image)
	return &image
}

// imageNamed adds the image if there is none.
func (s *Sim) imageNamed(name string) *Image {
	if i := slices.IndexFunc(s.images, func(image *Image) bool { return image.Name == name }); i >= 0 {
		return s.images[i]
	}
	return s.addImage(Image{Name: name})
}

func (s *Sim) image(id string) *Image {
	if i := slices.IndexFunc(s.images, func(image *Image) bool { return image.ID == id }); i >= 0 {
		return s.images[i]
	}
	return nil
}

func (i *Image) view() object {
	return object{"id": i.ID, "name": i.Name, "status": i.Status, "visibility": "public", "disk_format": "raw",
		"min_disk": i.MinDisk, "min_ram": i.MinRAM, "size": 4096, "virtual_size": nil, "tags": []string{}}
}

func glanceError(status int, message string) reply {
	return reply{status: status, body: object{"message": message + "<br /><br />\n\n\n", "title": http.StatusText(status)}}
}

func (s *Sim) listImages(r *http.Request) reply {
	s.knownQuery(r, "name", "os_hidden")
	hidden := r.URL.Query().Get("os_hidden") == "true"
	name := r.URL.Query().Get("name")
	if operator, rest, found := strings.Cut(name, ":"); found {
		if name = rest; operator != "eq" {
			return glanceError(http.StatusBadRequest, "Unable to filter by unknown operator '"+operator+"'.")
		}
	}
	var items []object
	for _, image := range s.images {
		if (name == "" || strings.EqualFold(image.Name, name)) && image.Hidden == hidden && !image.Community {
			items = append(items, image.view())
		}
	}
	items, marker := s.page(r, items)
	body := object{"images": items, "first": "/v2/images", "schema": "/v2/schemas/images"}
	if marker != "" {
		body["next"] = strings.TrimPrefix(nextURL(r, marker), "/image")
	}
	return ok(body)
}

func (s *Sim) getImage(r *http.Request) reply {
	if image := s.image(r.PathValue("id")); image != nil {
		return ok(image.view())
	}
	return glanceError(http.StatusNotFound, "No image found with ID "+r.PathValue("id"))
}

func named(names []string) []object {
	var items []object
	for _, name := range names {
		items = append(items, object{"id": idOf(name), "name": name, "project_id": projectID})
	}
	return items
}

// among finds a name by itself or by its ID.
func among(names []string, text string) (string, bool) {
	for _, name := range names {
		if text == name || text == idOf(name) {
			return name, true
		}
	}
	return "", false
}

func (s *Sim) flavorByID(id string) (flavor, bool) {
	for _, f := range slices.Concat(s.flavors, s.unlisted) {
		if idOf(f.Name) == id {
			return f, true
		}
	}
	return flavor{}, false
}

func (f flavor) view(r *http.Request) object {
	view := object{"id": idOf(f.Name), "name": f.Name, "vcpus": f.cores, "ram": f.ram, "disk": f.disk, "swap": "", "rxtx_factor": 1.0,
		"OS-FLV-DISABLED:disabled": f.disabled}
	if microversion(r) >= 61 {
		specs := map[string]string{}
		maps.Copy(specs, f.extraSpecs)
		view["extra_specs"] = specs
	}
	return view
}

func (s *Sim) listFlavors(r *http.Request) reply {
	var items []object
	for _, f := range s.flavors {
		items = append(items, f.view(r))
	}
	return s.listing(asMember(r), "flavors", items)
}

// asMember drops the filter that counts only for an administrator.
func asMember(r *http.Request) *http.Request {
	query := r.URL.Query()
	query.Del("is_public")
	r.URL.RawQuery = query.Encode()
	return r
}

func (s *Sim) getFlavor(r *http.Request) reply {
	if f, found := s.flavorByID(r.PathValue("id")); found {
		return ok(object{"flavor": f.view(r)})
	}
	return novaError(http.StatusNotFound, "Flavor "+r.PathValue("id")+" could not be found.")
}

// listZones shows a full zone as available.
func (s *Sim) listZones(*http.Request) reply {
	var items []object
	for _, zone := range zones {
		items = append(items, object{"zoneName": zone, "hosts": nil, "zoneState": object{"available": s.zoneFaults[zone] != cloudtest.ZoneUnavailable}})
	}
	return ok(object{"availabilityZoneInfo": items})
}

func (s *Sim) listServerGroups(*http.Request) reply {
	members := []string{}
	for _, server := range s.servers {
		if server.grouped {
			members = append(members, server.id)
		}
	}
	return ok(object{"server_groups": []object{{"id": serverGroupID, "name": "mygroup", "policies": []string{"soft-anti-affinity"}, "members": members}}})
}
