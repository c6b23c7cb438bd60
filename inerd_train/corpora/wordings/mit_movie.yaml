# What `inerd evaluate --descriptions` says of MIT Movie's types. Model-written.
actor: {means: "an actor or actress who stars in a film"}
average rating: {means: "how well viewers rated it, as in stars or a score"}
character: {means: "a fictional character in a film"}
director: {means: "the filmmaker who directed a film"}
genre: {means: "a kind of film, such as comedy or horror"}
plot: {means: "the topic or subject that the story is about"}
rating: {means: "a certificate such as pg, r or g"}
review: {means: "a critic's opinion of a film"}
song: {means: "a song or the music in a film"}
title: {means: "the name of a movie"}
trailer: {means: "a preview or clip of a film"}
year: {means: "a date, decade or period of release"}
