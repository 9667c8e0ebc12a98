"""The words by which a reply marks, retracts, hedges or merely mentions a value.

They are matched in a text in which each value is a token of one character, and what is bold is in ⟪⟫.
"""

import re

TOKEN = "[\U000f0000-\U000ffffd]"


def _phrase(pattern: str) -> re.Pattern[str]:
    """A verbose pattern, in which `@` is a token with any brackets or bold around it, and `_` a space."""
    pattern = pattern.replace("@", f"(?:[(⟪]?⟪?{TOKEN}[)⟫]*+)").replace("_", r"\ ")
    pattern = pattern.replace(r"\W", rf"[^\w{TOKEN[1:-1]}]")  # a token counts as a word
    return re.compile(pattern, re.IGNORECASE | re.MULTILINE | re.VERBOSE)


SENTENCE_END = _phrase(r"(?<=[.!?])(?<!approx\.|...i\.e\.)\s++(?!=) | (?<=[.!?][⟫)])\s+ | (?<=。) | \s*\n\s*")
SECTION_END = _phrase(r"\n (?: \#+_ | [ ⟪]* (?:[a-z]++_?){1,3} ⟫?: | --- )")
NEXT_QUESTION = _phrase(r"^[ *\#]* (?:question|problem|q|user|human) [ \d*]* :")
CORRECTION = _phrase(
    r"""(?: (?:^|[.!?…—]) [ *]* (?:but_|hmm+,?_|oh,?_)? (?:wait|actually|oops|hold_on|sorry|correction)
        | [.!?…—]_no(?=[,:]) | on_second_thought | scratch_that | (?:made_an?|my)_(?:mistake|error)
        | i_(?:was_wrong|forgot|misread) | let_me_re(?:calculate|do|consider)
        | (?:that|this)(?:_is|['’]s|_was)_(?:wrong|incorrect|not_right)
    )\b (?! [^.\n]{0,30} (?:check|verif|confirm) )"""
)

# What comes before an answer.
LABEL = _phrase(
    r"""(?: (?P<final>\b(?:final|short)_)?
        (?: \b(?:answer|ans|réponse|respuesta|resposta|risposta|antwort|antwoord|ответ)
            | \b(?:correct|right|best|my|final|selected)_(?:choice|option|result)
            | ^[ ⟪\#]*(?:result|conclusion) )
        (?: _(?:final|corr[ae]|to_th|here)[\w ]{0,20}? | _\([\w ]+\) )? [ ⟫]*
        (?: [:：=–—] | -_ | $ | \b(?:is|(?:would|should|must|will)_be|est|es|ist|lautet|é|è)\b )
    | (?:答案|答え|정답) [是为為は은]? | (?<!不)[选選](?=@)
    | \bi(?:['’]d|['’]ll|_would|_will)?_(?:choose|pick|select|go_with)\b
    | ^(?:\#{4}|a:) (?=_*@_*$)
    ) [ :：⟫]*"""
)
# What comes after one.
APPROVAL = _phrase(
    r"""(@) (?: _is_(?:the_(?:final_|correct_|right_|best_)?(?:answer|choice|option)|correct|right)\b
    | [ .:–—⟪(-]* (?:✅|correct\b(?!_\w)) )"""
)
_MISLED = "wrong|incorrect|tempting|mistaken|naive|intuitive"
NOT_CLAIMED = _phrase(
    rf"\b(?:if|whether|unless|suppose|{_MISLED}|might_(?:think|say))\b (?!.*\b(?:but|so)\b)"
)
GIVES_UP = _phrase(r"\A\W* (?:unknown|unclear|undefined|none\b|neither|impossible|cannot|can't|not_|n/a|~)")
UNDECIDED = _phrase(r"\b(?:depends|(?:cannot|can['’]t|impossible_to)_(?:be_)?(?:determ|say|tell|know|solv))")

DENIAL = _phrase(
    r"""(?: (?:\bnot|n['’]t)(?:_be)? | \b(?:rather_than|instead_of|unlike|neither|rules?_out|eliminat\w+) ) _@
        (?:,?_(?:n?or|and)_@)*
    | @ (?: _is_(?:wrong|incorrect) | [ .:–—⟪-]+(?:(?:incorrect|wrong)\b(?!_\w)|❌) ) | ~~.{1,80}?~~"""
)
# Of a choice only, since `36 are not red` denies no number.
REJECTION = _phrase(
    r"@ _(?:is|are|does|do|can|would) (?:_?not|n['’]t|_wrong|_incorrect|_false|_out|_be_ruled)"
)
HEDGE = _phrase(
    r"""(?P<between>\bbetween_)? (?P<first>@) _? (?P<unit>%|[a-z]*+) ⟫? (?:_if_[^,.\n]*+)? [ ,(.]*
    (?(between) and | (?: \b(?:or|ou|oder|maybe|possibly|perhaps|alternatively)\b | /
        | (?:but_|(?:al)?though_)? (?:it_)? (?:could|might|may)_(?:also_)?be ) )
    (?:[ ,]+(?:maybe|possibly|perhaps|it|is|could|might|also|be))* [ ,]*
    (?P<second>@) (?=_?(?P<unit2>%|[a-z]*))"""
)
RANGE = _phrase(r"(?<!from_) @_to_@ | ^at_(?:least|most)_@")

CHECK = _phrase(r"^[ ⟪\#:]* (?:\w+.)?(?:check|verif)\w* [ :⟫]* \n+ (?:.+\n?)*")  # a heading and its paragraph
EXPLANATION = _phrase(r"\W* (?:here(?:['’]s|_is)_(?:the_)?)? (?:explanation|reasoning|breakdown|why)\b")

# A whole sentence, a part of one, and a phrase that give no answer.
REMARK = _phrase(
    r"""\A\W* (?: (?:(?:to|double|sanity|quick|i|we|can)[ -])* (?:check|verif|confirm\b) | i_hope | note\b
        | source | confidence | i(?:_am|['’]m)_[^.]{0,12}(?:sure|confident)
        | (?:this|that)(?:_is_because|['’]s_because|_assumes) | (?:if|without|otherwise)\b.*\bwould\b )
    | \?[⟫)]*\Z | \bdistractor | let_me_know | \bif_you(?:['’]d)?_(?:meant?|want|like)\b(?!_to)"""
    rf"| \b(?:{_MISLED})_answer"
)
MENTION = _phrase(r"\b(?:the|these|those|than)_(?!⟪)@(?!st|nd|rd|th)")
ASIDE = _phrase(
    r"""(?<=\S)_*\((?!@\))[^()]*\) | ,_(?:after|\w+ed_(?:at|between|among|by|to|on))\b[^,]* | i\.e\..*
    | \A\W*(?:because|since|as|given|if|when|while)\b[^,]*,
    | (?: _(?:because|since|given|if|when|while|whereas|assuming|although)\b | ,_as\b | 因为 )
      (?: (?!\b(?:so|therefore|thus|is_@\W*\Z)|,_(?:he|she|it|they|we|there)\b) . )*"""
)
CIRCUMSTANCE = _phrase(
    r"""\b(?: in|over|for|per|on|during|from|across|within|among|by|at|after|with|under|than | (?<!total_)of
        | the|all|each|every|these|those|his|their|for_her | en|pour|por|für|bei|nach|за
    ) _(?:=_)?@ (?:_(?:and|to)_@)? | @-[a-z]"""
)
ACTIVITY = _phrase(r"\b(?: to_(?!be)[a-z]+ | (?!mak|leav|total|giv|bring|be)[a-z]{2,}ing ) _@")
PREMISE = _phrase(r"\A .* \b(?:so|therefore|thus|hence)\b")
BREAKDOWN = _phrase(r"(?<=[a-z% ]) (?:[,:]|_[–—-]) _@ (?!.*(?:=|\b(?:is|total|mak))) .*")

STATED = _phrase(
    r"""(?: [=≈→是] | \\approx | ['’]s | \b(?:is|are|was|be|equals?|makes?|gives?|totals?|total_of|leaves
        | meant|comes_to|matches|corresponds_to|left_with|making|giving|totaling|leaving) )
    [ :]* (?:(?:about|approximately|exactly|only|us|actually|therefore|then)_)? (@)"""
)
_SUMMING_UP = r"(?:so(?!_does)|therefore|thus|hence|(?:in_|the_)?total|altogether|overall|finally|donc)\b"
CONCLUSION = _phrase(rf"= | \bleaves\b | \b{_SUMMING_UP}")
SUMMARY = _phrase(rf"\A\W*{_SUMMING_UP}")
# The value with at most its unit: as all of a clause that opens the text, and as the text's end.
BARE = _phrase(r"\A[ ⟪(\[\#>:,]* @ [ %°]* (?P<unit>(?:\w++[ /]?){0,2}) ⟫? (?:[,，;:.!。(–—]|-_(?!@)|\Z)")
ENDING = _phrase(r"(@) [ %°]* (?:\w++_?){0,2} [ .!。⟫)|]*\Z")
ENUMERATION = _phrase(r"@ (?:,|,?_and)_ @ [ .!]*\Z")
