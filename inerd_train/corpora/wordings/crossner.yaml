# What `inerd evaluate --descriptions` says of CrossNER's types. Model-written.
academic journal: {means: "a scientific periodical that publishes research papers"}
album: {means: "the title of a music album or record"}
algorithm: {means: "a computational method, model or technique"}
astronomical object: {means: "a planet, moon, star, asteroid or other celestial body"}
award: {means: "a prize, medal or honour"}
band: {means: "a music group of several performers"}
book: {means: "the title of a novel or other book"}
chemical compound: {means: "a molecule or substance made of several elements"}
chemical element: {means: "an element of the periodic table"}
conference: {means: "a research conference, workshop or journal"}
country: {means: "a nation or sovereign state, present or past"}
discipline: {means: "a branch of science or field of study"}
election: {means: "a particular election or vote"}
enzyme: {means: "a protein that catalyses a reaction"}
event: {means: "a named festival, war, ceremony or other happening"}
field: {means: "a field of study or area of research"}
literary genre: {means: "a kind or style of literature, such as novel or fantasy"}
location: {means: "a city, region, building or other place that is no country"}
magazine: {means: "a periodical, magazine or newspaper"}
metric: {means: "a measure or score for evaluating a model"}
miscellaneous: {means: "any other name, such as a nationality or a title"}
music genre: {means: "a style of music, such as jazz or rock"}
musical artist: {means: "a singer, musician or composer"}
musical instrument: {means: "an instrument that is played, such as guitar"}
organisation: {means: "a company, society, agency or other institution"}
person: {means: "any other human being, by name"}
poem: {means: "the title of a poem"}
political party: {means: "a party or political group that seeks office"}
politician: {means: "a president, minister, senator or other political figure"}
product: {means: "a software system, tool, robot or device"}
programming language: {means: "a language for writing computer programs"}
protein: {means: "a protein or gene product that is no enzyme"}
researcher: {means: "a scientist, professor or other scholar"}
scientist: {means: "a physicist, chemist, astronomer or other researcher"}
song: {means: "the title of a song or single"}
task: {means: "a problem or application that computers solve"}
theory: {means: "a named scientific theory, law or principle"}
university: {means: "a university or college"}
writer: {means: "an author, novelist or poet"}
