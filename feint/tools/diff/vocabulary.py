"""The English in which speed, duration and extent are compared, as regular expressions."""

import re
from typing import Literal

Quantity = Literal[
    "speed", "duration", "length", "start", "finish", "moving", "pause",
    "distance", "range", "height", "width", "left", "right",
]  # fmt: skip
Head = tuple[str, Quantity, int]
"""A pattern with a group named head, the quantity that it speaks of, and whether of more (1) or less."""


def _any(words: str) -> str:
    """Alternatives separated by commas, in which `*` stands for any ending."""
    return re.sub(r",\s*", "|", words).replace("*", r"\w*")


def _head(words: str, quantity: Quantity, sign: int, context: str = "") -> Head:
    """`context`, if given, must occur somewhere in the clause too."""
    ahead = rf"^(?=.*\b(?:{_any(context)})\b).*?" if context else ""
    return rf"{ahead}\b(?P<head>{_any(words)})\b", quantity, sign


def _pair(more: str, less: str, quantity: Quantity, context: str = "") -> list[Head]:
    return [_head(more, quantity, 1, context), _head(less, quantity, -1, context)]


_ENDS = """finish*, end(s|ed|ing)?, done, over, complet*, conclud*, arriv*, reach*, stop*,
    halts?, wrap*, settl*, gets? (there|to|through|across), rest, standstill, ceases?, cross*, lands?,
    terminat*, quits?, runs? out"""
_FAST = "fast(er|est)?, quick*, rapid*, swift*, speed(y|ier|ily), brisk*, prompt*"
_HURRIED = """sped, speeds? up, hurr*, hast*, rush*, snapp*, zip(s|py|pier|ping)?, whizz*, whips?,
    races, racing, darts?, dash(es|ing), sprint*, nimbl*, outpac*, outrun*, outstrip*, overtak*,
    accelerated, livel*, frantic*, frenetic*, energetic*, vigorous*, explosive*, urgen*, hurtl*, scurr*,
    bolts, streaks, peppier, fleeter, sprightl*, wins? (a|the) race, keeps? up, keeps? pace, pulls? ahead"""
_SLOW = """slow*, sluggish*, leisurely, gradual*, unhurried*, unrushed, crawl*, creep*, dawdl*,
    plod*, lags?, lagging, letharg*, languid*, laz[iy]*, sedate*, ponderous*, snail*, glacial*, inches,
    ambl(es|ing), trudg*, saunter*, deliberate(ly)?, tardy, laboured, loses? (a|the) race,
    (falls?|trails?) behind"""
_PACE = "speeds?, velocit*, paced?, tempo, rate, cadence, frequency, rhythm, momentum"
_STILL = r"""paus*, stop(s|ped|ping|page)?, halt*, freez*, froze*, hesita*, still(ness)?,
    motionless, stationary, immobile, static, idl*, wait*, rest(s|ed|ing)?(?! of), breaks?, interrupt*,
    stall*, standstill, dwell*, inactiv*, downtime, h[eo]ld* (\w+ )?(\w+ )?(pose|position), the hold,
    not moving, without moving, lull, delay*"""
_DOWN = (
    "squat*, bend*, bent, crouch*, dip*, drop*, sink*, fall*, descen*, lung*, "
    "bow*, duck*, stoop*, div*, plung*"
)
_MOTION = f"""{_DOWN}, mov*, motion*, swing*, swung, sway*, travel*, sweep*, arcs?, gestur*, wav*,
    jump*, leap*, hop*, bounc*, ris(e|es|ing), rose, rais*, lift*, reach*, stray*, wander*, drift*, roam*,
    roll*, slid*, glid*, shift*, climb*, kick*, throw*, oscillat*, go(es|ing)?, went, gets?, push*, pull*,
    runs?, walk*, fl(y|ies), ventur*, advanc*, steps?, strid*, strok*, action, circl*, path, trajector*,
    rang*, extend*, stretch*, ascen*, ends? up, makes? it, carr*, displac*, deviat*, progress*, journey*,
    wobbl*, rock*, peak*, soar*, swerv*, lands?, stops?, ends?"""
_ORIGIN = (
    "start*, beg[aiu]n*, origin*, initial*, home, cent(re|er), middle, spot, place, where, position, rest*"
)
_STAYS = "stay*, remain*, keep*, kept, stick*, hug*, hover*, linger*, end*, finish*, hold*"
_LARGE = """wide(r|st|ly)?, broad(er|ly)?, bigg(er|est), larg(er|est), great(er|est),
    f[au]rthe(r|st), far, expansive*, extensive*, exaggerated, pronounced, sweeping, ample, fuller,
    grander, spread out, beyond, (?<=as )(big|large)"""
_SMALL = """small(er|est), tinier, narrow(er|ly)?, tight(er|ly)?, compact*, subtler?, confined,
    contained, restrained, restricted, limited, constrained, modest, slighter, locali[sz]ed, cramped,
    minimal, muted, understated, (?<=as )small, small$"""
_AREA = (
    "area, space, room, territory, region, zone, radius, terrain, "
    "of the (frame|screen|scene|picture|image|floor)"
)
_TIME = "time(span)?, seconds, minutes, frames, duration, runtime, (of )?the clock, period, interval"
_MOVES = r"mov(es?|ing)( around| about)?(?= more$| less$| a (lot|bit|little)| very| (as )?much| at all|$)"

# The first that fits decides, so the specific come before the general.
HEADS: list[Head] = [
    _head(r"still (\w+ing|in motion|under ?way), outlast*", "finish", 1),
    _head(r"already (\w+ )?(finished|done|over|stopped|ended|arrived)", "finish", -1),
    _head("(stops?|falls?|comes? up) short", "range", -1),
    *_pair(
        "later?, after$",
        "sooner, earl(y|ier), first$, before$",
        "start",
        "(?<!the )(starts?|begins?), sets? off",
    ),
    *_pair(
        "later?, (last|second)(?= to|$), after$",
        "soon*, earl(y|ier), first(?= to|$), before$, ahead",
        "finish",
        _ENDS,
    ),
    _head(_FAST, "duration", -1, "finish*, done with, over, complet(es?|ed), ends, wrap*, conclud*"),
    _head(
        "ground, distance, far, f[au]rther, pixels, rep*, cycles, times, mov(ement|es)s?, waves, swings",
        "speed",
        1,
        "(per|each|every) (second|minute|frame|unit), (same|given|equal) (amount of )?time",
    ),
    _head(r"takes? (its|their|his|her) (\w+ )?time", "speed", -1),
    *_pair(f"{_FAST}, {_HURRIED}", _SLOW, "speed"),
    _head("relaxed, gentler?, calm(er)?, easier, measured, moderate, casual", "speed", -1, _PACE),
    _head(_PACE, "speed", 1),
    _head("clos(e|er|est), near(er|est)?", "range", -1, _ORIGIN),
    _head(
        r"(in|on|to|around|at|by) (\w+ )?(same )?(place|spot|origin|start*), put, "
        r"(clos|near)(e|er)?( ?by)?$, local",
        "range",
        -1,
        _STAYS,
    ),
    _head("f[au]rthe(r|st), far, distant", "range", 1, rf"from (\w+ )?({_ORIGIN})"),
    _head("continuous*, uninterrupted, non-?stop, unbroken, straight through", "pause", -1),
    _head(
        "longer, time",
        "duration",
        1,
        r"(?<!\w )takes?, takes? (\w+ )?(\w+ )?to, before, until, wait* (\w+ )?for",
    ),
    _head(_STILL, "pause", 1),
    _head("time (moving|in motion|on the move)", "moving", 1),
    _head(
        "time, long(er)?(?! (steps|strides|path|route|way|distance))",
        "duration",
        1,
        "tak*, took, need*, requir*, spend*, spent, us(es?|ing), lasts?",
    ),
    *_pair(
        "long(er|est)?, lengthier", "short(er|est)?", "distance", "path, route, way, trajectory, track, trail"
    ),
    _head(
        "distances?(?! between), displacement, (?<=more )ground, (?<=less )ground, "
        "(?<=much )ground, mileage, "
        "(metres|meters|pixels|steps)(?=$)",
        "distance",
        1,
    ),
    *_pair("longer", "shorter", "range", "strides?, steps?, reach, arcs?, stretch of (floor|ground)"),
    _head(
        r"amplitude, extent, range, excursion, "
        rf"(span|size|scale|magnitude|breadth|scope) of (\w+ )?({_MOTION})",
        "range",
        1,
    ),
    _head(
        _TIME, "duration", 1, r"(?<! in )(?<! of )(less|more|fewer|much|longer|shorter|greater|smaller|extra)"
    ),
    *_pair(
        "long(er|est)?, length(y|ier), prolong*, protracted, "
        "(drawn|stretched)[- ]out, drags?, dragged, lingers?, "
        "time[- ]consuming, persists?, goes on and on, sustained",
        "short(er|est|ened|-lived), short$, brief*, fleeting, momentary, "
        "cut (short|off), truncated, curtailed, "
        "abbreviated, concise, in (a flash|no time|an instant)",
        "duration",
    ),
    _head(f"{_TIME}, length, lasts?(?= (less|more))", "duration", 1),
    _head(
        _AREA,
        "range",
        1,
        f"{_MOTION}, {_STAYS}, cover*, us(es?|ing), tak*, span*, cross*, travers*, explor*, occup*, need*",
    ),
    _head("low(er|est)?", "height", 1, f"{_DOWN}, down"),
    *_pair(
        "high(er|est)?, deep(er|est|ly)?, height, depth, altitude",
        "low(er|est)?, shallow(er)?",
        "height",
        f"{_MOTION}, height, depth",
    ),
    _head("f[au]rthe(r|st), far", "distance", 1, "travel*"),
    *_pair(_LARGE, _SMALL, "range", _MOTION),
    _head(
        "stray*, wander*, roam*, drift*, deviat*, ventur*, budg*, leaves?, "
        "departs?, displaced, sways?, swings?, "
        "travel*, (moves?|shifts?)(?= (\\w+ )?(away|from))",
        "range",
        1,
        "more, less, much, barely, hardly, scarcely, little",
    ),
    _head("(only )?(a )?little$, only slightly", "distance", -1, _MOTION),
    _head(
        f"{_MOVES}, movement$, motion$, mobile, active",
        "distance",
        1,
        "more, less, much, barely, hardly, little",
    ),
]

AMOUNTS = _any(
    f"{_PACE}, {_STILL}, {_TIME}, {_AREA}, distances?, displacement, length, amplitude, extent, range, "
    r"excursion, \w+ of .+, height, depth, altitude, movement, motion"
)
"""Heads that name the quantity itself, and so can be called lower, shorter or smaller."""
SHRINKS = _any(
    """lower, lowest, smaller, smallest, shorter, shortest, briefer, briefly, lesser,
    reduced, decreased, diminished, limited, restricted, narrower, tighter, shallower, minimal,
    (low|small|short|little|brief|narrow|tight)(?= @|$)"""
)
TURNS = _any(
    "not, no, never, cannot, less, least, fewer, hardly, barely, scarcely, "
    "lack*, without, fails?, half, saves?"
)
MOTION = _any(
    f"{_PACE}, mov*, motion, swing*, sway*, travel*, rotat*, spin*, smooth*, jerk*, stead*, {_FAST}, {_SLOW}"
)
"""Words of a statement that one frame cannot settle."""
PHASES = _any(
    """phase, stage, during, part, way (up|down|back), descent, ascent, lowering, rising,
    take-?off, landing, approach, wind-?up, run-?up, backswing, downswing, follow[- ]through, release,
    recovery, return, preparation, flight, entry"""
)
BODY = _any("arms?, legs?, body, back, half, limbs?, hands?, part")
_THINGS = f"{BODY}|person|man|woman|hair|sleeves?|shirt|trousers|skirt|shadow|stick|bat|rope|tail"
STATIC = _any(
    rf"""apart, together, stance, straighter, lean* (further|farther|more|less) (forward*|back*|over),
    (more|less) (bent|upright|tilted|flexed|rotated|arched|rounded|symmetric*),
    (to|from) (the|each|his|her|their) (camera|body|chest|other)$,
    ({_THINGS}) (is|are|looks?|appears?) (\w+ )?(long|short)er$, (long|short)er ({_THINGS})"""
)
"""Comparisons of pose and looks, which borrow the words of motion."""
AXES: dict[Quantity, str] = {
    "left": _any("(to|towards?) the left, leftwards?, left$"),
    "right": _any("(to|towards?) the right, rightwards?, right$"),
    "height": _any("vertical*, up(wards?)?$, down(wards?)?$"),
    "width": _any("horizontal*, sideways, lateral*, side[- ]to[- ]side"),
}
