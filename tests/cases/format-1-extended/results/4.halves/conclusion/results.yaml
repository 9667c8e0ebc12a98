metrics: {}
summary: ''
tags: {}
verdict: fail
verdict_note: 'numeric: expected ''0.5'', not 0.0'
