# Other ways to ask for the built-in corpora's types. All model-written. docs/types.md describes the keys.
person: {also: [people, person name, individual, name of a person], means: "a human being, by name"}
organisation: {also: [organization, organization, institution, organisation name], means: "a company, agency, team, party or other body of people"}
organization: {also: [organisation], means: "a named body such as a firm, institution or association"}
location: {also: [place, geographic location, place name], means: "a geographical place, such as a city, region, river or building"}
miscellaneous: {also: [other name], means: "any other name, such as a nationality, an event or a title"}
building: {also: [structure, facility], within: location, means: "a named building or other structure"}
creative work: {also: [work of art, title of a work, artwork], means: "the title of a book, song, film, show or picture"}
event: {also: [named event, occurrence], means: "a named happening, such as a war, festival or contest"}
product: {also: [product name, commercial product], means: "something made and sold, such as a device, vehicle or program"}
group: {also: [group of people], within: organisation, means: "a band, team or other group that is no company"}

nationality or group: {also: [demonym or affiliation], means: "a nationality, or a religious or political affiliation"}
facility: {also: [building, infrastructure], within: location, means: "a building, airport, road or bridge"}
natural place: {also: [geographic feature, landform or region], within: location, means: "a mountain range, body of water or region that is no state"}
date: {also: [calendar date, date or period], means: "a day, month, year or period, absolute or relative"}
time: {also: [time of day, hour], means: "a time of day, or a span shorter than a day"}
percent: {also: [percentage], means: "a share in hundredths, with its sign"}
money: {also: [amount of money, monetary value, price], means: "a sum of money, with its currency"}
quantity: {also: [measurement, amount], means: "a weight, distance or other measure, with its unit"}
ordinal: {also: [ordinal number, rank], means: "a place in an order, such as first or 22nd"}
number: {also: [cardinal, count, numeral], means: "a number that is no date, sum or measure"}
law: {also: [legislation, statute, legal document], means: "a named act, treaty or other legal text"}
language: {also: [natural language, spoken language], means: "a language that people speak"}

protein: {also: [protein name, gene product], means: "a protein, such as a receptor, factor or antibody"}
DNA: {also: [gene, DNA region, gene or DNA sequence], means: "a gene, promoter or other stretch of DNA"}
RNA: {also: [transcript, RNA molecule], means: "a messenger RNA or other transcript"}
cell type: {also: [kind of cell, cell], means: "a kind of cell as it occurs in the body"}
cell line: {also: [cultured cell line], means: "cells that are grown in a laboratory"}
disease: {also: [illness, medical condition, disorder, diagnosis], means: "an illness, disorder or injury"}

country or city:
  vague: true
  within: location
  means: "a country, state, city or other governed place"
  kinds:
    nationality:
      named: >-
        ^(Afghan|African|Albanian|American|Arab|Argentine|Armenian|Asian|Australian|Austrian|Belgian|Brazilian|British
        |Bulgarian|Burmese|Byzantine|Canadian|Chilean|Chinese|Colombian|Croatian|Cuban|Czech|Danish|Dutch|Egyptian
        |English|Estonian|European|Filipino|Finnish|French|Georgian|German|Greek|Hungarian|Indian|Indonesian|Iranian
        |Iraqi|Irish|Israeli|Italian|Japanese|Korean|Mexican|Nigerian|Norwegian|Ottoman|Pakistani|Persian|Polish
        |Portuguese|Prussian|Roman|Romanian|Russian|Scottish|Serbian|Soviet|Spanish|Swedish|Swiss|Syrian|Thai|Turkish
        |Ukrainian|Vietnamese|Welsh|(North|South|Latin|Native)\s(American|African|Korean))s?$
    country:
      named: >-
        \b(Republic|Empire|Kingdom)\b|^(the\s)?(Afghanistan|Albania|Algeria|America|Angola|Argentina|Armenia|Australia|Austria
        |Azerbaijan|Bahamas|Bahrain|Bangladesh|Barbados|Belarus|Belgium|Belize|Benin|Bhutan|Bolivia|Bosnia.*|Botswana|Brazil
        |(Great\s)?Britain|Brunei|Bulgaria|Burkina\sFaso|Burma|Burundi|Cambodia|Cameroon|Canada|Ceylon|Chad|Chile|China|Colombia
        |Congo|Costa\sRica|Croatia|Cuba|Cyprus|Czechoslovakia|Denmark|Ecuador|Egypt|El\sSalvador|England|Eritrea|Estonia
        |Ethiopia|Fiji|Finland|France|Gabon|Gambia|(East\s|West\s|Nazi\s)?Germany|Ghana|Greece|Guatemala|Guinea|Guyana|Haiti
        |Honduras|Hungary|Iceland|India|Indonesia|Iran|Iraq|(Northern\s)?Ireland|Israel|Italy|Ivory\sCoast|Jamaica|Japan|Jordan
        |Kazakhstan|Kenya|(North\s|South\s)?(Korea|Vietnam|Sudan)|Kosovo|Kuwait|Kyrgyzstan|Laos|Latvia|Lebanon|Liberia|Libya
        |Lithuania|Luxembourg|Macedonia|Madagascar|Malawi|Malaysia|Mali|Malta|Mauritius|Mexico|Moldova|Monaco|Mongolia
        |Montenegro|Morocco|Mozambique|Myanmar|Namibia|Nepal|Netherlands|New\sZealand|Nicaragua|Niger|Nigeria|Norway|Oman
        |Pakistan|Palestine|Panama|Papua\sNew\sGuinea|Paraguay|Persia|Peru|Philippines|Poland|Portugal|Prussia|Qatar|Romania
        |Russia|Rwanda|Samoa|Saudi\sArabia|Scotland|Senegal|Serbia|Sierra\sLeone|Singapore|Slovakia|Slovenia|Somalia
        |South\sAfrica|Soviet\sUnion|Spain|Sri\sLanka|Sweden|Switzerland|Syria|Taiwan|Tajikistan|Tanzania|Thailand|Togo|Tonga
        |Trinidad.*|Tunisia|Turkey|Uganda|Ukraine|United\s(States.*|Arab\sEmirates)|Uruguay|Uzbekistan|Venezuela|Wales|Yemen
        |Yugoslavia|Zambia|Zimbabwe|U\.?S\.?A?\.?|U\.?K\.?|USSR|UAE)$
    region:
      named: >-
        \b(County|Province|District|Region|Territory|State|Oblast|Voivodeship|Prefecture|Pradesh|Africa|America|Asia|Europe|East)\b
        |shire$|^(Alabama|Alaska|Alberta|Antarctica|Arizona|Arkansas|Bavaria|Bengal|British\sColumbia|California|Caribbean
        |Catalonia|Colorado|Connecticut|Cornwall|Delaware|Devon|Essex|Florida|Georgia|Gujarat|Hawaii|Idaho|Illinois|Indiana|Iowa
        |Kansas|Karnataka|Kent|Kentucky|Kerala|Louisiana|Maharashtra|Maine|Manitoba|Maryland|Massachusetts|Michigan|Minnesota
        |Mississippi|Missouri|Montana|Nebraska|Nevada|New\s(England|Jersey|Mexico|South\sWales)|Normandy|Nova\sScotia|Ohio|Oklahoma
        |(North|South)\s(Carolina|Dakota)|Ontario|Oregon|Pennsylvania|Punjab|Quebec|Queensland|Rhode\sIsland|Saskatchewan
        |Saxony|Siberia|Sicily|Tamil\sNadu|Tasmania|Tennessee|Texas|Utah|Vermont|Victoria|(West\s)?Virginia|Wisconsin|Wyoming
        |(Western|South)\sAustralia)$
    city: {}
nationality: {also: [demonym, ethnicity or nationality], means: "a word for the people of a country, or its adjective"}
country: {also: [nation, country name, sovereign state], within: location, means: "a sovereign state, present or past"}
region: {also: [state or province, province, state], within: location, means: "a state, province, county or part of the world"}
city: {also: [town, city or town, settlement, municipality], within: location, means: "a city, town or village"}
water: {also: [body of water, river or lake, river], within: location, means: "a river, lake, sea or bay"}
island: {also: [isle, island name], within: location, means: "an island or a group of islands"}
mountain: {also: [peak, mountain or hill], within: location, means: "a mountain, hill, range or glacier"}
other location: {vague: true, within: location, means: "a place of any other kind"}
park: {also: [park or reserve, nature reserve], within: location, means: "a park, garden or protected area"}
route: {also: [road, road or railway, street], within: location, means: "a road, street, railway or transit line"}

broadcast: {also: [TV show, television programme, TV series], within: creative work, means: "a television or radio programme"}
film: {also: [movie, film title, motion picture], within: creative work, means: "the title of a film"}
music:
  vague: true
  within: creative work
  means: "the title of a song, album or composition"
  kinds:
    album: {near: '\b(album|EP|LP)\W*$'}
    song: {near: '\b(song|single|track|hit)\W*$'}
album: {also: [music album, record], within: creative work, means: "the title of a collection of recordings"}
song: {also: [track, song title, single], within: creative work, means: "the title of one piece of music"}
other art: {vague: true, within: creative work, means: "a work of any other art"}
painting: {also: [picture, painting title], within: creative work, means: "the title of a painting"}
written work: {also: [book, book title, literary work, novel, publication], within: creative work, means: "the title of a book, play, poem or other text"}

airport: {also: [airfield, aerodrome], within: building, means: "an airport or air base"}
hospital: {also: [clinic, medical centre], within: building, means: "a hospital or clinic"}
hotel: {also: [resort, hotel name], within: building, means: "a hotel, inn or resort"}
library: {also: [library or archive], within: building, means: "a library or archive"}
other building: {vague: true, within: building, means: "a building of any other kind"}
restaurant: {also: [eatery, cafe or restaurant], within: building, means: "a restaurant, cafe or bar"}
stadium: {also: [sports venue, arena], within: building, means: "a stadium, arena or other place for sport"}
theatre: {also: [theater, concert hall], within: building, means: "a theatre, opera house or hall"}

war: {also: [battle, military conflict, armed conflict], within: event, means: "a war, battle or attack"}
disaster: {also: [catastrophe, natural disaster], within: event, means: "a storm, earthquake, crash or other calamity"}
election: {also: [vote, poll, election or referendum], within: event, means: "a particular election or referendum"}
other event: {vague: true, within: event, means: "an event of any other kind"}
protest: {also: [uprising, demonstration], within: event, means: "a protest, strike or revolt"}
sports event: {also: [tournament, competition, championship], within: event, means: "a tournament, race or championship"}

company: {also: [business, corporation, firm, company name], within: organisation, means: "a business, such as a maker, shop or bank"}
school:
  also: [educational institution, school or university]
  within: organisation
  means: "a school, college or university"
  kinds:
    high school: {named: '\b(High|Elementary|Middle|Primary|Grammar|Secondary)\sSchool\b'}
    university: {named: 'Universit|College|Institute|Polytechnic|^[A-Z]{3,4}$|^(Harvard|Yale|Oxford|Cambridge|Stanford|Princeton)'}
high school: {also: [secondary school], within: organisation, means: "a school for children"}
university: {also: [college, university or college], within: organisation, means: "an institution of higher education"}
government: {also: [government agency, public body, agency], within: organisation, means: "a ministry, parliament, court or other organ of a state"}
media:
  also: [media outlet, news outlet]
  within: organisation
  means: "a newspaper, magazine, broadcaster or news site"
  kinds:
    broadcaster: {named: '\b(TV|FM|Radio|Channel|Network|Television|Broadcasting|BBC|CBS|NBC|ABC|CNN|ESPN|Fox|ITV|MTV|HBO|PBS)\b|^[KW][A-Z]{3}\b'}
    journal: {named: '^Journal\b|\b(Journal\sof|Proceedings|Quarterly|Letters|Annals|Transactions)\b'}
    magazine: {named: '\b([Mm]agazine|Weekly|Monthly|Billboard|Rolling\sStone|Forbes|Variety|Vogue)\b', near: '\bmagazines?\W*$'}
    newspaper: {named: '\b(Times|Post|Herald|Daily|Tribune|Guardian|Telegraph|Gazette|Chronicle|Observer)\b', near: '\bnewspapers?\W*$'}
broadcaster: {also: [TV channel, station], within: organisation, means: "a television or radio station or network"}
journal: {also: [scientific journal, scholarly journal], within: organisation, means: "a periodical that publishes research"}
magazine: {also: [periodical], within: organisation, means: "a periodical for general readers"}
newspaper: {also: [daily paper], within: organisation, means: "a daily or weekly paper of news"}
other organisation: {vague: true, within: organisation, means: "an organisation of any other kind"}
party: {also: [political party, political party, political group], within: organisation, means: "a political party or alliance"}
religion: {also: [religious group, faith, denomination], means: "a religion, church or religious order"}
band: {also: [music group, musical ensemble, rock band], within: organisation, means: "a band, orchestra or other group of performers"}
league: {also: [sports league, division], within: organisation, means: "a league or association of sports teams"}
team: {also: [sports team, club, sports club], within: organisation, means: "a sports team or club"}

astronomy: {also: [celestial body, astronomical body, star or planet, space object], means: "a star, planet, moon, galaxy or other thing in the sky"}
award: {also: [prize, honour, award or medal], means: "a prize, medal or honour"}
biology: {also: [biomolecule, protein or gene, protein], means: "a protein, gene, cell or other part of living things"}
chemical:
  also: [chemical substance, substance]
  means: "a chemical element or compound"
  kinds:
    element:
      named: >-
        (?i)^(hydrogen|helium|lithium|boron|carbon|nitrogen|oxygen|fluorine|neon|sodium|magnesium|alumini?um|silicon|phosphorus
        |sul(f|ph)ur|chlorine|argon|potassium|calcium|titanium|chromium|manganese|iron|cobalt|nickel|copper|zinc|arsenic
        |bromine|silver|tin|iodine|xenon|tungsten|platinum|gold|mercury|lead|uranium|plutonium)$
    compound: {}
element: {also: [chemical element], means: "an element of the periodic table"}
compound: {also: [chemical compound, molecule], means: "a substance made of several elements"}
currency: {also: [monetary unit], means: "a currency or its sign"}
degree: {also: [academic degree, qualification], means: "a degree or diploma"}
god: {also: [deity, mythological figure], means: "a god or figure of myth"}
species: {also: [organism, animal or plant, living thing, taxon], means: "an animal, plant or other kind of living thing"}
medicine: {also: [drug, medical treatment, drug or treatment, medication], means: "a drug, therapy or branch of medicine"}

actor: {also: [actress, film actor, cast member], within: person, means: "someone who acts in films, plays or television"}
artist:
  also: [artist or author, creator]
  within: person
  means: "a musician, writer, painter or other artist"
  kinds:
    painter: {around: '\b(paint\w+|sculpt\w+|gallery|exhibit\w+)\b'}
    musician: {around: '(?i)\b(albums?|songs?|singer|sang|band|guitar\w*|vocal\w*|music\w*|record\w+|compos\w+|jazz|rapper|drum\w+|pian\w+|concert\w*|opera|bass\w*|single|tour\w*|tracks?)\b'}
    writer: {around: '(?i)\b(novel\w*|books?|poe[mt]\w*|wr[io]t\w+|author\w*|stor(y|ies)|essay\w*|playwright|litera\w+|publish\w+|fiction)\b'}
painter: {also: [visual artist], within: person, means: "someone who paints, draws or sculpts"}
musician: {also: [singer, music artist, singer or composer, recording artist], within: person, means: "someone who sings, plays or composes music"}
writer: {also: [author, novelist, author or poet], within: person, means: "someone who writes books, poems or plays"}
athlete: {also: [sportsperson, player, sports player], within: person, means: "someone who competes or coaches in sport"}
director: {also: [film director, filmmaker], within: person, means: "someone who directs films or plays"}
other person: {vague: true, within: person, means: "a person of any other kind"}
politician: {also: [political figure, statesman, head of state or official], within: person, means: "someone who holds or seeks political office"}
scholar: {also: [scientist, academic, researcher, professor], within: person, means: "someone who does research or teaches at a university"}
soldier: {also: [military officer, commander], within: person, means: "someone who serves in armed forces"}

aircraft: {also: [airplane, aircraft model], within: product, means: "a model of aeroplane, helicopter or spacecraft"}
car: {also: [car model, vehicle, automobile], within: product, means: "a make or model of car or motorcycle"}
food: {also: [food or drink, foodstuff], means: "something to eat or drink"}
game: {also: [video game, game title], within: product, means: "a video, board or card game"}
other product: {vague: true, within: product, means: "a product of any other kind"}
ship: {also: [vessel, boat], within: product, means: "the name of a ship or submarine"}
software: {also: [computer program, application, software product], within: product, means: "a program, operating system or online service"}
train: {also: [locomotive, rolling stock], within: product, means: "a train or a class of locomotive"}
weapon: {also: [armament, weapon system], within: product, means: "a gun, missile, tank or other weapon"}
