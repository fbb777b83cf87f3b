"""One tree of sites for the whole body, at the grain of a report.

Places are in the standard body, in LPS millimetres. The midline is at x = 0, the lungs reach from
z = 20 to 235, and the bladder's floor is at -320. A paired site's spots are those of its left side.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

Side = Literal["right", "left", "central"]
Triple = tuple[float, float, float]
ELSEWHERE = "elsewhere"  # For a lesion that cannot be placed.
SIGNS: dict[Side, int] = {"right": -1, "central": 0, "left": 1}


class Patch(NamedTuple):
    """An ellipsoid in which a site's lesions usually lie."""

    centre: Triple
    radii: Triple


@dataclass(frozen=True)
class Site:
    """Only a site without children has patches."""

    name: str
    parent: str | None = None
    patches: tuple[Patch, ...] = ()
    aliases: tuple[str, ...] = ()  # Words for it in a sketch, without the side.
    side: Side = "central"
    is_solid: bool = False  # An organ, which fills its patch and claims nothing outside it.
    holds_nodes: bool = False

    @property
    def words(self) -> str:
        return self.name.replace("_", " ")


def _site(
    name: str, parent: str | None, *patches: tuple[Triple, Triple], words: str = "", **kind: bool
) -> Site:
    aliases = tuple(filter(None, words.split(", ")))
    return Site(name, parent, tuple(Patch(*one) for one in patches), aliases, "central", **kind)


def _on(side: Side, site: Site, parent: str) -> Site:
    mirrored = (Patch((SIGNS[side] * x, y, z), radii) for (x, y, z), radii in site.patches)
    kind = site.is_solid, site.holds_nodes
    return Site(f"{side}_{site.name}", parent, tuple(mirrored), (), side, *kind)


def _paired(site: Site) -> Iterator[Site]:
    yield Site(site.name, site.parent, (), site.aliases, holds_nodes=site.holds_nodes)
    yield from (_on(side, site, site.name) for side in ("right", "left"))


def _lung(side: Side) -> Iterator[Site]:
    yield (lung := _on(side, _site("lung", None), "lung"))
    for lobe, centre in LOBE_CENTRES.items():
        if (side, lobe) != ("left", "middle"):
            yield _on(
                side, _site(f"{lobe}_lung", None, (centre, (50, 55, 60)), is_solid=True), lung.name
            )
    yield _on(side, _site("hilum", None, ((44, 3, 135), (15, 20, 22))), lung.name)


LOBE_CENTRES = {"upper": (66, -5, 172), "middle": (78, -42, 98), "lower": (70, 48, 95)}
# fmt: off
_TREE = (
    _site("brain", None, ((0, -35, 430), (62, 78, 58)), words="cerebral", is_solid=True),
    _site("head_and_neck", None),
    _site("head", "head_and_neck", ((0, -50, 350), (55, 55, 35)),
          words="face, pharynx, nasopharynx, oropharynx, tonsil, tongue"),
    *_paired(_site("neck", "head_and_neck", ((42, -15, 295), (28, 35, 32)),
                   words="cervical", holds_nodes=True)),
    *_paired(_site("supraclavicular_fossa", "head_and_neck", ((55, -15, 238), (32, 28, 18)),
                   words="supraclavicular", holds_nodes=True)),
    _site("chest", None, words="thorax"),
    _site("lung", "chest", words="pulmonary"),
    *_lung("right"),
    *_lung("left"),
    _site("mediastinum", "chest", ((0, -15, 185), (24, 28, 32)), ((0, 2, 115), (17, 20, 40)),
          ((0, -52, 150), (30, 20, 35)), words="mediastinal, subcarinal", holds_nodes=True),
    _site("heart", "chest", ((26, -40, 80), (40, 28, 28)), words="cardiac, pericardium"),
    _site("outer_chest", "chest"),
    *_paired(_site("axilla", "outer_chest", ((128, -15, 185), (26, 32, 32)),
                   words="axillary, armpit", holds_nodes=True)),
    *_paired(_site("chest_wall", "outer_chest", ((132, 15, 85), (22, 55, 55)),
                   ((80, 88, 120), (42, 18, 85)), ((130, 60, 195), (35, 22, 40)),
                   ((20, -92, 120), (22, 16, 60)), words="rib")),
    *_paired(_site("breast", "outer_chest", ((90, -92, 105), (42, 28, 50)))),
    _site("abdomen", None),
    _site("liver", "abdomen", ((-69, -16, 8), (68, 78, 68)), words="hepatic", is_solid=True),
    _site("spleen", "abdomen", ((95, 36, 9), (36, 40, 44)), words="splenic", is_solid=True),
    _site("abdominal_nodes", "abdomen", ((0, -5, -60), (28, 24, 75)), holds_nodes=True,
          words="abdominal, retroperitoneal, para aortic, mesenteric"),
    *_paired(_site("flank", "abdomen", ((75, -35, -100), (50, 50, 70)))),
    _site("pelvis", "abdomen"),
    *_paired(_site("pelvic_nodes", "pelvis", ((52, 10, -240), (28, 28, 42)),
                   words="pelvic, iliac, obturator", holds_nodes=True)),
    *_paired(_site("groin", "pelvis", ((72, -45, -325), (32, 28, 42)),
                   words="inguinal", holds_nodes=True)),
    _site("prostate", "pelvis", ((0, 25, -330), (28, 28, 28)), is_solid=True),
    _site("bone", None, words="skeleton"),
    _site("spine", "bone", words="spinal, vertebra, vertebrae, vertebral"),
    _site("upper_spine", "spine", ((0, 62, 120), (20, 26, 80)), ((0, 28, 255), (18, 24, 45)),
          words="thoracic spine, cervical spine"),
    _site("lower_spine", "spine", ((0, 52, -85), (22, 26, 85)), words="lumbar spine"),
    *_paired(_site("pelvic_bone", "bone", ((105, 30, -195), (32, 42, 38)),
                   ((25, 78, -220), (34, 24, 42)), ((72, 48, -315), (28, 28, 40)),
                   words="ilium, ischium, sacrum, hip bone")),
    _site("limbs", None),
    *_paired(_site("arm", "limbs", ((175, -10, 290), (40, 80, 80)), ((215, 10, 50), (35, 70, 170)),
                   words="humerus, shoulder")),
    *_paired(_site("leg", "limbs", ((115, 5, -400), (42, 60, 60)), ((90, 0, -800), (90, 110, 300)),
                   words="thigh, femur")),
)
# fmt: on
SITES = {site.name: site for site in _TREE}  # Parents come before their children.
LEAVES = [site for site in _TREE if site.patches]
SITE_NAMES = (*SITES, ELSEWHERE)
BODY_PARTS = ("head_and_neck", "chest", "abdomen", "limbs")  # Every point lies in one.
LUNGS = {"right_lung", "left_lung"}


def lineage(name: str) -> list[str]:
    """The site, and each one that it lies in."""
    parent = SITES[name].parent if name in SITES else None
    return [name, *(lineage(parent) if parent else ())]


def leaves_of(name: str) -> list[Site]:
    return [leaf for leaf in LEAVES if name in lineage(leaf.name)]


def lung_or_site(name: str) -> str:
    """As a lesion's `site` has it, which leaves the lobe out."""
    return next((one for one in lineage(name) if one in LUNGS), name)
