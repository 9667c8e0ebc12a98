metrics: {}
summary: ''
tags: {}
verdict: pass
verdict_note: ''
