# The types of the corpus `assorted`. Model-written.
account type: {also: [kind of account, bank account type], means: "a kind of account held at a bank"}
age group: {also: [age range, age bracket], means: "the ages of people something is meant for"}
airline: {also: [carrier, air carrier], within: company, means: "a company that flies passengers"}
airport: {also: [airfield, aerodrome], within: location, means: "a named airport or its code"}
album: {also: [music album], within: creative work, means: "a named collection of music recordings"}
algorithm: {also: [computational method], means: "a computing procedure or machine learning method"}
amenity: {also: [facility, convenience], means: "a facility or comfort offered at a place"}
animal: {also: [animal species, fauna], means: "a kind of wild or domestic creature"}
animal breed: {also: [breed], within: animal, means: "a named variety of a domestic animal"}
application: {also: [app, software program], within: product, means: "a named computer program that people run"}
art movement: {also: [artistic style], means: "a shared style or school in the visual arts"}
artist: {also: [visual artist], within: person, means: "a named painter, sculptor or printmaker"}
artwork: {also: [work of art], within: creative work, means: "the title of a painting, print or sculpture"}
athlete: {also: [sportsperson, sports player], within: person, means: "a named person who competes in sport"}
attack technique: {also: [cyberattack type, attack method], means: "a way of attacking computers or their users"}
author: {also: [writer, book author], within: person, means: "a named person who writes books"}
award: {also: [prize, honour], means: "a named prize given for an achievement"}
band: {also: [music group, musical ensemble], within: organisation, means: "a named group of performing musicians"}
bank: {also: [banking institution], within: organisation, means: "a named commercial or central bank"}
bedroom count: {also: [number of bedrooms, bedrooms], means: "how many bedrooms a home has"}
board game: {also: [tabletop game], means: "a game played with pieces on a table"}
body part: {also: [anatomical structure, anatomy], means: "an organ, limb or other part of the body"}
body style: {also: [car body type, vehicle shape], means: "the shape or body category of a vehicle"}
book: {also: [book title], within: creative work, means: "the title of a novel or other book"}
book format: {also: [edition format, edition type], means: "the physical or digital form of a book"}
brand: {also: [brand name, marque], means: "the name under which goods are sold"}
breed: {also: [animal breed, pet breed], within: animal, means: "a particular breed of domestic animal"}
car make: {also: [car brand, automaker], within: brand, means: "the marque under which a car is sold"}
car model: {also: [vehicle model, automobile model], within: product, means: "a named model of motor car"}
cell type: {also: [kind of cell], means: "a kind of cell in a living organism"}
chemical compound: {also: [compound], means: "a substance of two or more bonded elements"}
chemical element: {also: [element], means: "a substance listed in the periodic table"}
city: {also: [town], within: location, means: "a named city, town or village"}
clothing: {also: [garment, apparel], within: product, means: "a kind of clothes or footwear"}
colour: {also: [color, hue], means: "the name of a colour or shade"}
company: {also: [business, firm], within: organisation, means: "a named commercial business or manufacturer"}
competition: {also: [tournament, championship], within: event, means: "a named sports league, race or tournament"}
computing task: {also: [machine learning task, ai task], means: "a problem that computer systems are built to solve"}
constellation: {also: [star pattern], within: location, means: "a named group of stars in the sky"}
contract type: {also: [agreement type, kind of contract], means: "a kind of legally binding private agreement"}
country: {also: [nation, sovereign state], within: location, means: "a nation with its own territory and government"}
court: {also: [tribunal, court of law], within: organisation, means: "a named body that decides legal cases"}
crime: {also: [offence, criminal act], means: "a kind of act punishable by law"}
crop: {also: [agricultural crop, farm crop], within: plant, means: "a plant grown on farms for harvest"}
currency: {also: [monetary unit], means: "a system of money named without an amount"}
dataset: {also: [data set, corpus], means: "a named collection of data used in research"}
date: {also: [calendar date], means: "a particular day, month or year"}
degree: {also: [academic degree, academic qualification], means: "a qualification awarded for higher study"}
deity: {also: [god, divinity], means: "a named god or goddess of any tradition"}
delivery option: {also: [shipping option, delivery method], means: "how an order is shipped or collected"}
device: {also: [gadget, electronic device], within: product, means: "a kind of electronic equipment or household appliance"}
device setting: {also: [device mode, appliance setting], means: "a mode or level a device is set to"}
dietary requirement: {also: [diet, dietary restriction], means: "a dietary rule that food has to meet"}
disease: {also: [illness, medical condition], means: "a named illness or disorder of health"}
dosage: {also: [dose], within: quantity, means: "the amount of a medicine that is given"}
dosage form: {also: [medicine form, formulation], means: "the physical form a medicine comes in"}
drug: {also: [medication, medicine], means: "a particular substance given to treat or prevent illness"}
drug class: {also: [medication class, pharmacological class], means: "a family of medicines that act alike"}
duration: {also: [length of time, time span], means: "how long something lasts or takes"}
email address: {also: [e-mail address, email], means: "an address to which electronic mail is sent"}
employee benefit: {also: [perk, fringe benefit], means: "something an employer provides on top of pay"}
employment type: {also: [contract type, job type], means: "the kind of contract or hours a job has"}
energy source: {also: [power source, source of energy], means: "a fuel or natural resource that supplies power"}
evaluation metric: {also: [evaluation measure, scoring metric], means: "a measure of how well a model performs"}
event: {also: [named event, occasion], means: "a named happening such as a festival or disaster"}
experience level: {also: [proficiency level, seniority], means: "how advanced or experienced someone must be"}
fabric: {also: [textile, cloth], within: material, means: "a kind of woven or knitted material"}
farming practice: {also: [agricultural method, farming technique], means: "a way of managing farmland or livestock"}
fictional character: {also: [character], means: "a named figure invented for a story"}
field of study: {also: [academic discipline, subject], means: "a branch of knowledge that is taught or researched"}
file format: {also: [file type], means: "a way of encoding data in a file"}
financial instrument: {also: [investment instrument, financial asset], means: "a kind of tradable asset or financial claim"}
financial metric: {also: [financial indicator, accounting measure], means: "a measure of a business's financial performance"}
frequency: {also: [recurrence, how often], means: "how often something happens or repeats"}
fuel type: {also: [fuel, power source], means: "the fuel or energy a vehicle runs on"}
game mode: {also: [play mode, way of playing], means: "how a game is played, alone or with others"}
gaming platform: {also: [games system, gaming system], within: product, means: "a console or system on which games run"}
garment: {also: [clothing item, apparel], means: "a kind of clothing that people wear"}
gene: {also: [gene name, gene symbol], means: "a named unit of heredity in a genome"}
genre: {also: [category of work, genre name], means: "a category of books, games or podcasts"}
government agency: {also: [public authority, government body], within: organisation, means: "a named ministry, regulator or state office"}
grocery item: {also: [foodstuff, food item], within: product, means: "a food or drink bought for the home"}
gym equipment: {also: [fitness equipment, exercise gear], within: product, means: "a machine or apparatus used for exercise"}
historical period: {also: [era, epoch], means: "a named stretch of the past"}
holiday: {also: [feast day, observance], within: event, means: "a recurring day of religious or public celebration"}
home service: {also: [household job, home maintenance task], means: "work that someone is hired to do on a home"}
hospital: {also: [medical centre, healthcare facility], within: organisation, means: "a named institution where patients are treated"}
hotel: {also: [hotel name, lodging name], within: location, means: "a named hotel, inn or hotel chain"}
household problem: {also: [home fault, repair issue], means: "something broken or wrong in a home"}
ideology: {also: [political ideology, political doctrine], means: "a system of political ideas and ideals"}
ip address: {also: [internet protocol address], means: "the numeric address of a networked device"}
island: {also: [isle], within: location, means: "a named piece of land surrounded by water"}
item condition: {also: [state of wear, product condition], means: "how new, worn or damaged an item is"}
job title: {also: [occupation, profession], means: "the name of a job or position"}
laboratory technique: {also: [lab method, experimental technique], means: "a method of analysing or preparing samples"}
language: {also: [natural language, human language], means: "a language that people speak or write"}
law: {also: [statute, legislation], means: "a named act, code or regulation"}
literary genre: {also: [book genre], means: "a category of literature by form or content"}
location: {also: [place], means: "a named geographical place of any kind"}
machine part: {also: [mechanical component, machine component], means: "a component of a machine or vehicle"}
malware: {also: [malicious software], means: "a named program written to harm computers"}
manufacturing process: {also: [fabrication method, production process], means: "a method of shaping, joining or finishing materials"}
material: {also: [engineering material], means: "a substance from which things are made"}
medical procedure: {also: [clinical procedure, medical intervention], means: "an operation or therapy performed on a patient"}
medical specialist: {also: [clinician, type of doctor], within: job title, means: "a kind of doctor or health professional"}
medical test: {also: [diagnostic test, clinical investigation], means: "a scan or test used to diagnose patients"}
mileage: {also: [odometer reading, distance driven], means: "how far a used vehicle has been driven"}
money: {also: [monetary amount, sum of money], means: "an amount expressed in some currency"}
mountain: {also: [peak, summit], within: location, means: "a named mountain or volcanic peak"}
museum: {also: [museum or gallery], within: organisation, means: "a named institution that exhibits a collection"}
music genre: {also: [musical style], means: "a style or tradition of music"}
musical instrument: {also: [instrument], means: "an object played to make music"}
musician: {also: [music artist], within: person, means: "a named person who performs or composes music"}
nationality: {also: [demonym], means: "a word for belonging to a country"}
neighbourhood: {also: [neighborhood, city district], within: location, means: "a named district within a town or city"}
network protocol: {also: [communication protocol], means: "a set of rules for exchanging data between computers"}
opening hours: {also: [business hours, opening times], means: "a phrase saying when a place is open"}
operating system: {also: [os], within: product, means: "system software that runs a computer or phone"}
order number: {also: [order id, order reference], means: "the code that identifies a customer's purchase"}
organisation: {also: [organization, institution], means: "a named organised body of people"}
particle: {also: [subatomic particle], means: "a constituent of matter or radiation smaller than an atom"}
party size: {also: [group size, number of people], means: "how many people a booking is for"}
pathogen: {also: [infectious agent, germ], means: "a microbe or virus that causes illness"}
payment method: {also: [means of payment, payment option], means: "a way of paying for something"}
percent: {also: [percentage], means: "a proportion given in parts per hundred"}
person: {also: [individual, human name], means: "a human being referred to by name"}
pet name: {also: [name of pet, animal name], means: "the given name of someone's pet"}
phone number: {also: [telephone number], means: "the digits dialled to reach a telephone"}
physical property: {also: [physical quantity], means: "a measurable characteristic of matter or a system"}
planet: {also: [planetary body], within: location, means: "a named large body orbiting a star"}
plant: {also: [plant species, flora], means: "a kind of tree, flower or other vegetation"}
podcast: {also: [podcast title, audio show], within: creative work, means: "the name of a podcast series"}
political party: {also: [party], within: organisation, means: "a named organisation that contests elections"}
politician: {also: [political figure], within: person, means: "a named person who holds or seeks political office"}
price level: {also: [price tier, affordability], means: "how cheap or expensive something is, in words"}
product: {also: [commercial product], means: "a named item that is made and sold"}
product feature: {also: [specification, spec], means: "a capability or technical attribute of a product"}
programming language: {also: [coding language], means: "a formal language for writing computer programs"}
property type: {also: [dwelling type, kind of home], means: "the kind of home to rent or buy"}
protein: {also: [protein name, polypeptide], means: "a named biological molecule built from amino acids"}
proximity: {also: [relative location, nearness], means: "where something is relative to the speaker or another place"}
qualification: {also: [credential, academic award], means: "a degree, certificate or licence someone earns"}
quantity: {also: [measurement], means: "a number together with its unit of measure"}
rating: {also: [review score, star rating], means: "how well something is rated or reviewed"}
relative: {also: [family member, relation], means: "a family member referred to by their relationship"}
religion: {also: [faith, religious tradition], means: "a system of religious belief or its denomination"}
reminder task: {also: [to-do, thing to do], means: "the action someone wants to be reminded of"}
retailer: {also: [shop, store], within: company, means: "a named business that sells goods to consumers"}
river: {also: [watercourse], within: location, means: "a named natural stream of flowing water"}
room: {also: [part of the house, household area], means: "a room or area of a home"}
room type: {also: [kind of room, room category], means: "the kind of room a guest books"}
scientific theory: {also: [theory, scientific principle], means: "a named explanation or law of nature"}
seat preference: {also: [seating choice, seat type], means: "the kind or position of seat a traveller wants"}
side effect: {also: [adverse effect, adverse reaction], within: symptom, means: "an unwanted effect of a medicine"}
size: {also: [sizing, dimensions], means: "the size of a garment or other item"}
skill: {also: [competency, ability], means: "a learned ability useful at work"}
software library: {also: [code library, software framework], within: product, means: "a named package of reusable program code"}
sort order: {also: [ordering, ranking order], means: "the order in which results should be listed"}
spacecraft: {also: [space vehicle, spaceship], means: "a named probe, satellite or crewed space vessel"}
sport: {also: [sporting discipline], means: "a kind of competitive physical activity"}
sports competition: {also: [tournament, sporting event], within: event, means: "a named league, race or championship"}
sports team: {also: [sports club, team], within: organisation, means: "a named side that competes in sport"}
stadium: {also: [sports venue, arena], within: location, means: "a named ground where sport is played"}
star: {also: [star name], within: location, means: "a named luminous body of plasma in space"}
station: {also: [railway station, train station], within: location, means: "a named stop where passengers board trains"}
stock index: {also: [market index, share index], means: "a named benchmark tracking a basket of shares"}
stopovers: {also: [layovers, connections], means: "whether and how often a journey stops or changes"}
street address: {also: [postal address], within: location, means: "a house number together with its street"}
subject: {also: [field of study, discipline], means: "something taught in a course or lesson"}
symptom: {also: [clinical sign, presenting complaint], means: "a bodily or mental sign that something is wrong"}
technical standard: {also: [industry standard, norm], means: "a published technical specification with an identifier"}
temperament: {also: [disposition, personality trait], means: "how an animal or person tends to behave"}
temperature: {also: [temperature reading], within: quantity, means: "a value stating how hot or cold something is"}
ticket type: {also: [kind of ticket, fare type], means: "the kind of ticket or pass being bought"}
time: {also: [time of day, clock time], means: "a point within the day on the clock"}
tool: {also: [implement, work tool], means: "a hand or powered implement for physical work"}
topic: {also: [theme, subject matter], means: "what a book, podcast or exhibition is about"}
tradesperson: {also: [tradesman, skilled manual worker], within: job title, means: "a kind of worker hired for manual jobs"}
travel class: {also: [cabin class, fare class], means: "the class of service on a plane or train"}
treaty: {also: [international agreement, accord], means: "a named formal agreement between states"}
university: {also: [college, higher education institution], within: organisation, means: "a named institution of higher learning"}
version number: {also: [software version, release number], means: "the identifier of one release of software"}
video game: {also: [computer game], within: creative work, means: "a named game played on an electronic device"}
war: {also: [armed conflict], within: event, means: "a named prolonged conflict between armed forces"}
weather condition: {also: [weather, weather phenomenon], means: "a state of the weather such as rain"}
weather phenomenon: {also: [weather condition], means: "a kind of weather such as fog or hail"}
work arrangement: {also: [work mode, workplace setup], means: "whether work is done remotely or on site"}
workout: {also: [exercise, fitness activity], means: "a kind of exercise or fitness class"}
writer: {also: [author], within: person, means: "a named person who writes books or poems"}
